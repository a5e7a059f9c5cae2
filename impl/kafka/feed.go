package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
)

const (
	commitEvery = 100 * time.Millisecond
	// usualMinSession is the default of group.min.session.timeout.ms.
	usualMinSession = 6 * time.Second
)

// A feed connects one subscription's window to its consumer group.
type feed struct {
	*driver
	name, group, topic string
	birth              *birth
	session            time.Duration
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, ring func()) (remote.Store, error) {
	b, err := d.register(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	f := &feed{driver: d, name: name, group: d.subName(name), topic: d.topicName(topic), birth: b, session: d.config.Takeover()}
	return window.New(window.Config{
		Lease: d.config.Lease, Limit: d.prefetch, Ring: ring, Feed: f.run,
		Bury: func(ctx context.Context, entries []window.Entry) error { return d.bury(ctx, name, entries) },
	}), nil
}

// A member is one client's time in the group.
type member struct {
	*feed
	window   *window.Window
	assigned remote.Bell

	commits sync.Mutex // keeps commits in order, and apart from a revocation
	mu      sync.Mutex
	owned   map[int32]*partition
}

func (f *feed) run(ctx context.Context, w *window.Window) error {
	m := &member{feed: f, window: w, assigned: remote.NewBell(), owned: map[int32]*partition{}}
	client, err := f.newClient(
		kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.topic), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.AdjustFetchOffsetsFn(m.resume),
		// The markers of transactions take up offsets, which commits must pass.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.SessionTimeout(f.session), kgo.HeartbeatInterval(f.session/10), kgo.RebalanceTimeout(2*f.session),
		// Otherwise records could enter the window after their partition has left.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { w.SetOutage(nil) }),
		kgo.OnPartitionsRevoked(m.revoked),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.drop(lost[f.topic]) }),
	)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance() // which revokes, and so commits

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return m.poll(ctx, client) })
	tasks.Go(func() error {
		m.keepCheckpoints(ctx, client)
		return nil
	})
	tasks.Go(func() error {
		return w.Report(ctx, commitEvery, func() error {
			// A rebalance may refuse it. The next commit covers these offsets.
			for m.commit(ctx, client) != nil && ctx.Err() == nil {
				remote.Sleep(ctx, f.session/10)
			}
			return nil
		})
	})
	return tasks.Wait()
}

// poll fills the window. If a log has changed under it, it ends the member, and
// the next one finds out where to resume.
func (m *member) poll(ctx context.Context, client *kgo.Client) error {
	var entries []window.Entry
	for room := m.window.Room(ctx); room > 0; room = m.window.Room(ctx) {
		fetches := client.PollRecords(ctx, room)
		var fatal error
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			if fatal == nil {
				entries, fatal = m.take(ctx, &fetched, entries)
			}
		})
		client.AllowRebalance()

		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return nil
		case fatal != nil:
			return fatal
		case errors.Is(err, kerr.InvalidSessionTimeout) && m.session < usualMinSession:
			m.session = usualMinSession
			return err
		case errors.Is(err, kgo.ErrClientClosed):
			return err
		case err != nil || !fetches.Empty():
			// The client goes on trying by itself.
			m.window.SetOutage(err)
		}
		if m.commitOnPoll {
			_ = m.commit(ctx, client) // the next one covers these offsets
		}
	}
	return nil
}

// take adds what was fetched from one partition. It returns entries for its memory.
func (m *member) take(ctx context.Context, fetched *kgo.FetchTopicPartition, entries []window.Entry) ([]window.Entry, error) {
	id := fetched.Partition
	if cut, ok := errors.AsType[*kgo.ErrDataLoss](fetched.Err); ok {
		return entries, errors.Join(cut, m.window.Notify(ctx, m.lost(id, "the log was cut short after it had been read up to offset %d", cut.ConsumedTo)))
	}
	if gone(fetched.Err) {
		return entries, fetched.Err // the client would never read a topic that is made again
	}
	if len(fetched.Records) == 0 {
		return entries, nil
	}
	m.mu.Lock()
	p := m.owned[id]
	m.mu.Unlock()
	// Only this goroutine changes polled.
	switch first := fetched.Records[0].Offset; {
	case p == nil || first < p.polled:
		return entries, fmt.Errorf("topic %s, partition %d: the server went back to offset %d", m.topic, id, first)
	case first > p.polled:
		if err := m.checkGap(ctx, id, p.polled); err != nil {
			return entries, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return p.add(fetched.Records, m.group, entries), nil
}
