package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// The controller confirms that a topic is made or deleted before the servers
// have heard of it. So each change here waits until they have.

func gone(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// passes reports whether err may end by itself: a topic has no leader yet, a
// server is loading its groups, or none can be reached. A server that was slow
// to report to the controller is also left out for a moment, and then there
// are too few for the replicas of a new topic.
func passes(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable || errors.Is(code, kerr.NonEmptyGroup) || errors.Is(code, kerr.InvalidReplicationFactor)
	}
	return !errors.Is(err, kgo.ErrClientClosed)
}

// retry repeats f while it fails with an error that passes.
func retry[T any](ctx context.Context, f func() (T, error)) (T, error) {
	value, err := backoff.Retry(ctx, func() (T, error) {
		value, err := f()
		if err != nil && !passes(err) {
			err = backoff.Permanent(err)
		}
		return value, err
	}, backoff.WithBackOff(remote.NewBackoff()))
	return value, backoff.LastError(err)
}

func (d *driver) create(ctx context.Context, topic string, partitions int32, policy string) error {
	config := map[string]*string{}
	for name, value := range d.topicConfig {
		if value != "" {
			config[name] = &value
		}
	}
	config[cleanupPolicy] = &policy
	if _, err := retry(ctx, func() (kadm.CreateTopicResponse, error) {
		return d.admin.CreateTopic(ctx, partitions, d.replicas, config, topic)
	}); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	_, err := d.stableEnds(ctx, topic)
	return err
}

// stableEnds returns the offset after the last record of each partition, or that of
// its oldest open transaction, once they all have leaders.
func (d *driver) stableEnds(ctx context.Context, topic string) (map[int32]int64, error) {
	return retry(ctx, func() (map[int32]int64, error) {
		listed, err := d.admin.ListCommittedOffsets(ctx, topic)
		ends := map[int32]int64{}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		if err == nil && len(ends) == 0 {
			err = kerr.UnknownTopicOrPartition
		}
		return ends, errors.Join(err, listed.Error())
	})
}

var errNoServer = errors.New("the cluster lists no server")

func (d *driver) servers(ctx context.Context) (kadm.BrokerDetails, error) {
	servers, err := d.admin.ListBrokers(ctx)
	if err == nil && len(servers) == 0 {
		err = errNoServer
	}
	return servers, err
}

// clusterSize counts the servers, those that are down included: a topic keeps the
// replicas that it was made with. Before Kafka 4.0, a server that is down shows
// only in the partitions that it holds.
func (d *driver) clusterSize(ctx context.Context, up kadm.Metadata) (int, error) {
	ids := map[int32]bool{}
	for _, server := range up.Brokers {
		ids[server.NodeID] = true
	}
	up.Topics.EachPartition(func(p kadm.PartitionDetail) {
		for _, id := range p.Replicas {
			ids[id] = true
		}
	})
	hello := kmsg.NewPtrApiVersionsRequest()
	hello.ClientSoftwareName, hello.ClientSoftwareVersion = "ackward", "1"
	versions, err := hello.RequestWith(ctx, d.client)
	if err != nil || !kversion.FromApiVersionsResponse(versions).HasKey(kmsg.DescribeCluster.Int16()) {
		return len(ids), err
	}
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	cluster, err := request.RequestWith(ctx, d.client)
	if err != nil {
		return 0, err
	}
	for _, server := range cluster.Brokers {
		ids[server.NodeID] = true
	}
	return len(ids), kerr.ErrorForCode(cluster.ErrorCode)
}

// An incarnation tells a topic from a later one of the same name.
type incarnation struct {
	name string
	id   [16]byte
}

// topics returns those under the prefix that any server lists. It asks each
// of them, past the client's cache.
func (d *driver) topics(ctx context.Context) (map[incarnation]bool, error) {
	servers, err := d.servers(ctx)
	if err != nil {
		return nil, err
	}
	found := map[incarnation]bool{}
	for _, server := range servers {
		reply, err := d.client.Broker(int(server.NodeID)).RetriableRequest(ctx, kmsg.NewPtrMetadataRequest())
		if err != nil {
			return nil, err
		}
		for _, t := range reply.(*kmsg.MetadataResponse).Topics {
			if t.Topic != nil && strings.HasPrefix(*t.Topic, d.root) {
				found[incarnation{*t.Topic, t.TopicID}] = true
			}
		}
	}
	return found, nil
}

func (d *driver) Drop(ctx context.Context) error {
	if err := d.dropTopics(ctx); err != nil {
		return err
	}
	// A member whose goodbye was lost stays in its group until its session ends.
	_, err := retry(ctx, func() (any, error) {
		groups, err := d.admin.ListGroups(ctx)
		if err != nil {
			return nil, err
		}
		foreign := func(name string) bool { return !strings.HasPrefix(name, d.root) }
		deleted, err := d.admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), foreign)...)
		for _, group := range deleted {
			if !errors.Is(group.Err, kerr.GroupIDNotFound) {
				err = errors.Join(err, group.Err)
			}
		}
		return nil, err
	})
	return err
}

// dropTopics returns once no server lists them. Until then a subscriber could
// read a deleted ledger, and take its name for taken.
func (d *driver) dropTopics(ctx context.Context) error {
	doomed, err := retry(ctx, func() (map[incarnation]bool, error) { return d.topics(ctx) })
	if err != nil || len(doomed) == 0 {
		return err
	}
	names := map[string]bool{}
	for t := range doomed {
		names[t.name] = true
	}
	if _, err := retry(ctx, func() (any, error) {
		deleted, err := d.admin.DeleteTopics(ctx, slices.Collect(maps.Keys(names))...)
		for _, topic := range deleted {
			if !gone(topic.Err) {
				err = errors.Join(err, topic.Err)
			}
		}
		return nil, err
	}); err != nil {
		return err
	}
	_, err = retry(ctx, func() (any, error) {
		listed, err := d.topics(ctx)
		for t := range listed {
			if doomed[t] {
				return nil, fmt.Errorf("a server still lists topic %s", t.name)
			}
		}
		return nil, err
	})
	return err
}
