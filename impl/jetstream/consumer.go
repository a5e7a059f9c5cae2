package jetstream

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

var errNotReady = errors.New("the cluster has not finished creating the consumer")

func topicOf(c njs.ConsumerConfig) string { return unescape(c.Metadata[topicField]) }

// filters returns the subjects that a consumer reads.
func (d *driver) filters(topic, consumer string) []string {
	return []string{d.root + "topic." + remote.Name(topic), d.root + "back." + consumer}
}

// create returns once the consumer exists and the stream keeps messages for it.
func (f *feed) create(ctx context.Context) error {
	c, err := backoff.Retry(ctx, func() (njs.Consumer, error) {
		// A cluster leaves some requests unanswered while it elects a leader.
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		c, err := f.tryCreate(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, errNotReady) && !errors.Is(err, njs.ErrConsumerExists) {
			err = backoff.Permanent(explain(err))
		}
		return c, err
	}, backoff.WithBackOff(remote.NewBackoff()))
	if err != nil {
		return backoff.LastError(err)
	}
	f.consumer = c
	have := c.CachedInfo().Config
	return cmp.Or(remote.SameTopic(topicOf(have), f.topic), f.checkConsumer(have))
}

func (f *feed) tryCreate(ctx context.Context) (njs.Consumer, error) {
	streams, err := f.createStreams(ctx)
	if err != nil {
		return nil, err
	}
	stream := streams[0]
	c, err := stream.Consumer(ctx, f.name)
	if errors.Is(err, njs.ErrConsumerNotFound) {
		c, err = stream.CreateConsumer(ctx, njs.ConsumerConfig{
			Durable:        f.name,
			Metadata:       map[string]string{topicField: url.QueryEscape(f.topic)},
			FilterSubjects: f.filters(f.topic, f.name),
			// "New" would mean new when the consumer elects a leader, and a
			// cluster can say that it exists before that.
			DeliverPolicy:  njs.DeliverByStartSequencePolicy,
			OptStartSeq:    stream.CachedInfo().State.LastSeq + 1,
			AckPolicy:      njs.AckExplicitPolicy,
			AckWait:        ackWait,
			MaxAckPending:  f.prefetch,
			PriorityPolicy: njs.PriorityPolicyPinned,
			PriorityGroups: []string{group},
			PinnedTTL:      f.config.Takeover(),
		})
	}
	if err == nil && !knows(stream.CachedInfo().Cluster, c.CachedInfo().Cluster) {
		err = errNotReady
	}
	return c, err
}

// knows reports whether the stream's leader runs the consumer. Until it does,
// it confirms a message and discards it for lack of interest.
func knows(stream, consumer *njs.ClusterInfo) bool {
	if stream == nil || stream.RaftGroup == "" && consumer == nil { // a single server, which has a cluster's name if it is a leaf node
		return true
	}
	return consumer != nil && consumer.Leader != "" && (consumer.Leader == stream.Leader ||
		slices.ContainsFunc(consumer.Replicas, func(peer *njs.PeerInfo) bool { return peer.Name == stream.Leader && peer.Current }))
}
