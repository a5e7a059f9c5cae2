package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

const (
	commitEvery = 100 * time.Millisecond
	// usualMinSession is the default of group.min.session.timeout.ms.
	usualMinSession = 6 * time.Second
)

// A feed connects one subscription's window to its consumer group.
type feed struct {
	*driver
	group, topic string
	start        map[int32]int64
	session      time.Duration
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, ring func()) (remote.Store, error) {
	b, err := d.register(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	if err := remote.SameTopic(string(b.Topic), topic); err != nil {
		return nil, err
	}
	f := &feed{driver: d, group: d.subName(name), topic: d.topicName(topic), start: b.Offsets, session: d.config.Takeover()}
	return window.New(window.Config{
		Lease: d.config.Lease, Limit: d.prefetch, Ring: ring, Feed: f.run,
		Bury: func(ctx context.Context, entries []window.Entry) error { return d.bury(ctx, name, entries) },
	}), nil
}

// A member is one client's time in the group.
type member struct {
	*feed
	window *window.Window

	commits sync.Mutex // keeps commits in order, and apart from a revocation
	mu      sync.Mutex
	owned   map[int32]*partition
}

type partition struct {
	lane      *window.Lane
	polled    int64 // the offset after the last one fetched
	committed int64
}

func (f *feed) run(ctx context.Context, w *window.Window) error {
	m := &member{feed: f, window: w, owned: map[int32]*partition{}}
	client, err := f.newClient(
		kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.topic), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.AdjustFetchOffsetsFn(f.fromBirth),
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

// fromBirth starts a partition that has no commit where the subscription began.
func (f *feed) fromBirth(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for p, offset := range offsets[f.topic] {
		if offset.EpochOffset().Offset < 0 {
			offsets[f.topic][p] = kgo.NewOffset().At(f.start[p])
		}
	}
	return offsets, nil
}

func (m *member) poll(ctx context.Context, client *kgo.Client) error {
	var entries []window.Entry
	for room := m.window.Room(ctx); room > 0; room = m.window.Room(ctx) {
		fetches := client.PollRecords(ctx, room)
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if len(p.Records) > 0 {
				entries = m.decode(entries[:0], p.Records)
				m.add(p.Partition, entries)
			}
		})
		client.AllowRebalance()

		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return nil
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

func (m *member) decode(entries []window.Entry, records []*kgo.Record) []window.Entry {
	for _, r := range records {
		e := window.Entry{Ack: window.Ack{Seq: uint64(r.Offset)}}
		if only := header(r, forHeader); only == "" || only == m.group {
			e.Message = model.Message{ID: header(r, idHeader), Key: string(r.Key), Payload: r.Value}
			if e.ID == "" { // from another client
				e.ID = fmt.Sprintf("%d@%d", r.Partition, r.Offset)
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func (m *member) add(id int32, entries []window.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := int64(entries[0].Seq)
	p := m.owned[id]
	if p != nil && first < p.polled { // the server has cut its log short
		p.lane.Drop()
		p = nil
	}
	if p == nil {
		p = &partition{lane: m.window.NewLane(), committed: first}
		m.owned[id] = p
	}
	p.lane.Add(entries)
	p.polled = int64(entries[len(entries)-1].Seq) + 1
}

// commit stores, for each partition, the offset of its oldest unsettled message.
func (m *member) commit(ctx context.Context, client *kgo.Client) (err error) {
	m.commits.Lock()
	defer m.commits.Unlock()
	offsets, moved := map[int32]kgo.EpochOffset{}, map[*partition]int64{}
	m.mu.Lock()
	for id, p := range m.owned {
		offset := int64(p.lane.Floor())
		if m.commitOnPoll {
			offset = p.polled
		}
		if offset > p.committed {
			offsets[id], moved[p] = kgo.EpochOffset{Epoch: -1, Offset: offset}, offset
		}
	}
	m.mu.Unlock()
	if len(offsets) == 0 {
		return nil
	}

	client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{m.topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, reply *kmsg.OffsetCommitResponse, sendErr error) {
			if err = sendErr; err != nil {
				return
			}
			for _, topic := range reply.Topics {
				for _, p := range topic.Partitions {
					err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		})
	if err == nil {
		for p, offset := range moved {
			p.committed = offset
		}
	}
	return err
}

func (m *member) revoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	if len(revoked[m.topic]) == 0 {
		return
	}
	ctx, cancel := m.config.Goodbye(ctx)
	defer cancel()
	_ = m.commit(ctx, client) // if it fails, the next owner repeats a little
	m.drop(revoked[m.topic])
}

func (m *member) drop(ids []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range ids {
		if p := m.owned[id]; p != nil {
			p.lane.Drop()
			delete(m.owned, id)
		}
	}
}
