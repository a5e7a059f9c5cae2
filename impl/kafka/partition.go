package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
)

// checkpointEvery bounds what comes again after a crash and the expiry of the
// group's offsets. Each checkpoint stays in the ledger until it is compacted.
const checkpointEvery = time.Minute

// A partition is one that a member owns. Guarded by member.mu.
type partition struct {
	lane              *window.Lane
	topicID, idPrefix string
	polled            int64 // the offset after the last one fetched
	// epochs holds the first offset of each leader epoch that was fetched. A commit
	// carries its epoch, which shows whether the log was cut short afterwards.
	epochs []kgo.EpochOffset
	// committed is what the group has, and saved what the ledger has. Either is -1 if unknown.
	committed kgo.EpochOffset
	saved     int64
}

// own starts a partition at a place.
func (m *member) own(id int32, topicID string, at, committed kgo.EpochOffset) {
	m.drop([]int32{id}) // an assignment that a rebalance cut short is made again
	p := &partition{
		lane: m.window.NewLane(), topicID: topicID, idPrefix: m.birth.idPrefix(topicID), polled: at.Offset,
		epochs: []kgo.EpochOffset{{Epoch: at.Epoch}}, committed: committed, saved: -1,
	}
	if at != committed {
		p.committed.Offset = -1
	}
	if at.Offset > 0 {
		p.lane.Add([]window.Entry{{Seq: uint64(at.Offset - 1)}}) // which raises the floor
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owned[id] = p
}

// add passes records on to the window. It returns entries for its memory.
func (p *partition) add(records []*kgo.Record, group string, entries []window.Entry) []window.Entry {
	for _, r := range records {
		e := window.Entry{Seq: uint64(r.Offset), Copy: uint64(r.Offset)}
		if owed(r, group) {
			if e.Message = decode(r, p.idPrefix); !ordinary(r) {
				e.Raw = r
			}
		}
		entries = append(entries, e)
		if r.LeaderEpoch != p.epochs[len(p.epochs)-1].Epoch {
			// Aborted records just before r may be of its epoch too.
			p.epochs = append(p.epochs, kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: p.polled})
		}
		p.polled = r.Offset + 1
	}
	p.lane.Add(entries)
	clear(entries)
	return entries[:0]
}

// place returns offset with the epoch of the record before it. The offset never falls.
func (p *partition) place(offset int64) kgo.EpochOffset {
	for len(p.epochs) > 1 && p.epochs[1].Offset < offset {
		p.epochs = slices.Delete(p.epochs, 0, 1)
	}
	return kgo.EpochOffset{Epoch: p.epochs[0].Epoch, Offset: offset}
}

// commit stores, for each partition, the offset of its oldest unsettled message.
func (m *member) commit(ctx context.Context, client *kgo.Client) (err error) {
	m.commits.Lock()
	defer m.commits.Unlock()
	offsets, moved := map[int32]kgo.EpochOffset{}, map[*partition]kgo.EpochOffset{}
	m.mu.Lock()
	for id, p := range m.owned {
		offset := int64(p.lane.Floor())
		if m.commitOnPoll {
			offset = p.polled
		}
		if offset > p.committed.Offset {
			offsets[id] = p.place(offset)
			moved[p] = offsets[id]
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
		m.mu.Lock()
		defer m.mu.Unlock()
		for p, at := range moved {
			p.committed = at
		}
	}
	return err
}

// checkpoint copies to the ledger the commits that it lacks.
func (m *member) checkpoint(ctx context.Context) error {
	checkpoints, moved := map[int32]checkpoint{}, map[*partition]int64{}
	m.mu.Lock()
	for id, p := range m.owned {
		if at := p.committed; at.Offset > p.saved {
			checkpoints[id], moved[p] = checkpoint{TopicID: p.topicID, Offset: at.Offset, Epoch: at.Epoch}, at.Offset
		}
	}
	m.mu.Unlock()
	if len(checkpoints) == 0 {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- m.save(ctx, m.name, checkpoints) }() // a produce outlasts its context
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		m.mu.Lock()
		defer m.mu.Unlock()
		for p, offset := range moved {
			if err == nil {
				p.saved = offset
			}
		}
		return err
	}
}

// keepCheckpoints saves the place of each partition when it is assigned, and then at intervals.
func (m *member) keepCheckpoints(ctx context.Context, client *kgo.Client) {
	for {
		select {
		case <-m.assigned:
		case <-time.After(checkpointEvery):
		case <-ctx.Done():
			return
		}
		if errors.Join(m.commit(ctx, client), m.checkpoint(ctx)) != nil {
			remote.Sleep(ctx, time.Second)
			m.assigned.Ring()
		}
	}
}

func (m *member) revoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	if len(revoked[m.topic]) == 0 {
		return
	}
	ctx, cancel := m.config.Goodbye(ctx)
	defer cancel()
	// If either fails, the next owner repeats a little.
	_ = m.commit(ctx, client)
	_ = m.checkpoint(ctx)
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
