package ownclient

import (
	"context"
	"database/sql"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

// RabbitMQ consumes orders from a queue, and connects again when it has to.
type RabbitMQ struct {
	DB         *sql.DB
	URL, Queue string
}

// Run acks an order once it has been applied.
func (r RabbitMQ) Run(ctx context.Context) error {
	return insist(ctx, func() error { return r.consume(ctx, false) })
}

// RunWithAutoAck is broken: a crash loses what the broker has sent ahead.
func (r RabbitMQ) RunWithAutoAck(ctx context.Context) error {
	return insist(ctx, func() error { return r.consume(ctx, true) })
}

func (r RabbitMQ) consume(ctx context.Context, autoAck bool) error {
	conn, err := amqp.Dial(r.URL)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	deliveries, err := channel.ConsumeWithContext(ctx, r.Queue, "", autoAck, false, false, false, nil)
	if err != nil {
		return err
	}
	for d := range deliveries {
		err := insist(ctx, func() error { return takeStock(ctx, r.DB, d.MessageId, d.Body) })
		if err == nil && !autoAck {
			err = d.Ack(false)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the deliveries have ended")
}
