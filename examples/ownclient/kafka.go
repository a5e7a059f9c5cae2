package ownclient

import (
	"context"
	"database/sql"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka consumes orders from a topic, as a member of the group of that name.
type Kafka struct {
	DB            *sql.DB
	Broker, Topic string
}

// Run commits a batch once all of it has been applied.
func (k Kafka) Run(ctx context.Context) error {
	return k.poll(ctx, func(client *kgo.Client, batch []*kgo.Record) error {
		if err := k.apply(ctx, batch); err != nil {
			return err
		}
		return client.CommitRecords(ctx, batch...)
	})
}

// RunCommittingFirst is broken: a crash loses what is left of the batch.
func (k Kafka) RunCommittingFirst(ctx context.Context) error {
	return k.poll(ctx, func(client *kgo.Client, batch []*kgo.Record) error {
		if err := client.CommitRecords(ctx, batch...); err != nil {
			return err
		}
		return k.apply(ctx, batch)
	})
}

func (k Kafka) poll(ctx context.Context, handle func(*kgo.Client, []*kgo.Record) error) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(k.Broker), kgo.ConsumeTopics(k.Topic), kgo.ConsumerGroup(k.Topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(2*time.Second), kgo.HeartbeatInterval(200*time.Millisecond), kgo.RetryTimeout(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		if batch := client.PollFetches(ctx).Records(); len(batch) > 0 {
			if err := handle(client, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k Kafka) apply(ctx context.Context, batch []*kgo.Record) error {
	for _, record := range batch {
		if err := insist(ctx, func() error { return takeStock(ctx, k.DB, string(record.Key), record.Value) }); err != nil {
			return err
		}
	}
	return nil
}
