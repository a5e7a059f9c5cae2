package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrLost is wrapped by the error with which one Receive reports that the server
// no longer has messages that the subscription may be owed: retention or an
// operator deleted them, or a log was cut short. The next Receive goes on with
// what is left.
var ErrLost = errors.New("the server has lost messages")

// mayExpireAfter is the shortest offsets.retention.minutes that Kafka has had as its default.
const mayExpireAfter = 24 * time.Hour

func (f *feed) lost(partition int32, format string, args ...any) error {
	return fmt.Errorf("%w: topic %s, partition %d: %s", ErrLost, f.topic, partition, fmt.Sprintf(format, args...))
}

func (f *feed) deleted(partition int32, from, start int64) error {
	return f.lost(partition, "offsets %d to %d were deleted before they were acked", from, start-1)
}

// resume decides where newly assigned partitions go on. Left to itself the client
// would start again, or skip ahead, without a word.
func (m *member) resume(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	offsets := assigned[m.topic]
	if len(offsets) == 0 {
		return assigned, nil
	}
	t, err := retry(ctx, func() (*topicState, error) { return m.inspect(ctx, m.topic) })
	if err != nil {
		return nil, err
	}
	places, news, err := m.places(ctx, offsets, t.id)
	if err != nil {
		return nil, err
	}
	news = append(news, m.confine(ctx, places)...)
	if len(news) > 0 {
		if err := m.window.Notify(ctx, errors.Join(news...)); err != nil {
			return nil, err
		}
	}
	for p, at := range places {
		m.own(p, t.id, at, offsets[p].EpochOffset())
		offsets[p] = kgo.NewOffset().At(at.Offset).WithEpoch(at.Epoch)
	}
	m.assigned.Ring()
	return assigned, nil
}

// places returns where the subscription stands in each partition: at its group's
// offset, or else at its checkpoint, or else at its birth.
func (f *feed) places(ctx context.Context, committed map[int32]kgo.Offset, topicID string) (places map[int32]kgo.EpochOffset, news []error, err error) {
	places = map[int32]kgo.EpochOffset{}
	trusted := f.birth.TopicID == topicID
	for p, offset := range committed {
		places[p] = offset.EpochOffset()
		trusted = trusted && places[p].Offset >= 0
	}
	if trusted {
		return places, nil, nil
	}
	l, err := f.consult(ctx, f.name, withCheckpoints)
	if err != nil {
		return nil, nil, err
	}
	for p, at := range places {
		saved, ok := l.checkpoints[p]
		if !ok {
			saved = checkpoint{TopicID: f.birth.TopicID, Offset: f.birth.Offsets[p], Epoch: -1}
		}
		switch {
		case saved.TopicID != topicID:
			places[p] = kgo.EpochOffset{Epoch: -1}
			news = append(news, f.lost(p, "the topic was deleted and made again, and what had not been acked went with it"))
		case at.Offset < 0:
			places[p] = kgo.EpochOffset{Epoch: saved.Epoch, Offset: saved.Offset}
			if !ok && f.mayRepeat(ctx, p) {
				news = append(news, fmt.Errorf("topic %s, partition %d: the group has no offset, and may have had one that expired, "+
					"so messages from offset %d on may come again", f.topic, p, saved.Offset))
			}
		}
	}
	return places, news, nil
}

// mayRepeat reports whether a partition that has neither an offset nor a checkpoint
// may have been read all the same, by a version that wrote no checkpoints.
func (f *feed) mayRepeat(ctx context.Context, partition int32) bool {
	if !f.birth.adopted || time.Since(f.birth.at) < mayExpireAfter {
		return false
	}
	ends, _ := f.admin.ListEndOffsets(ctx, f.topic)
	end, ok := ends.Lookup(f.topic, partition)
	return !ok || end.Err != nil || end.Offset > f.birth.Offsets[partition]
}

// confine moves the places that their logs no longer have, never past a record,
// and returns what was lost. A partition that does not answer must not hold up
// the others. It is checked when its records come.
func (f *feed) confine(ctx context.Context, places map[int32]kgo.EpochOffset) (news []error) {
	var epochs kadm.OffsetForLeaderEpochRequest
	for p, at := range places {
		if at.Epoch >= 0 {
			epochs.Add(f.topic, p, at.Epoch)
		}
	}
	var epochEnds kadm.OffsetsForLeaderEpochs
	if len(epochs) > 0 {
		epochEnds, _ = f.admin.OffsetForLeaderEpoch(ctx, epochs)
	}
	starts, _ := f.admin.ListStartOffsets(ctx, f.topic)
	ends, _ := f.admin.ListEndOffsets(ctx, f.topic)
	for p, at := range places {
		start, hasStart := starts.Lookup(f.topic, p)
		end, hasEnd := ends.Lookup(f.topic, p)
		if !hasStart || !hasEnd || start.Err != nil || end.Err != nil {
			continue
		}
		// A log that was cut short may since have grown past the place again.
		switch cut, known := epochEnds[f.topic][p]; {
		case at.Offset < start.Offset:
			news = append(news, f.deleted(p, at.Offset, start.Offset))
			places[p] = kgo.EpochOffset{Epoch: -1, Offset: start.Offset}
		case known && cut.Err == nil && cut.EndOffset >= 0 && cut.EndOffset < at.Offset:
			news = append(news, f.lost(p, "the log was cut back to offset %d, and had been read up to %d", cut.EndOffset, at.Offset))
			places[p] = kgo.EpochOffset{Epoch: -1, Offset: max(cut.EndOffset, start.Offset)}
		case at.Offset > end.Offset:
			news = append(news, f.lost(p, "the log ends at offset %d and had been read up to %d, so all from %d on come again", end.Offset, at.Offset, start.Offset))
			places[p] = kgo.EpochOffset{Epoch: -1, Offset: start.Offset}
		}
	}
	return news
}

// checkGap is for a fetch that begins after offset next, where the one before
// ended. Either an aborted transaction lies between, or records were deleted.
func (m *member) checkGap(ctx context.Context, partition int32, next int64) error {
	start, err := retry(ctx, func() (int64, error) {
		starts, err := m.admin.ListStartOffsets(ctx, m.topic)
		if start, ok := starts.Lookup(m.topic, partition); ok {
			return start.Offset, start.Err
		}
		return 0, errors.Join(err, errors.New("the server tells no start of the partition"))
	})
	if err != nil || start <= next {
		return err
	}
	return m.window.Notify(ctx, m.deleted(partition, next, start))
}
