package zoo

import (
	"context"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// An intake lets publishers add to a buffer without waiting for consumers. When
// the last buffer has been worked off, a consumer swaps in a new one, flips the
// epoch, and collects the old buffer once the writers of the old epoch have left.
//
// The mistake is not to look at the epoch again after registering under it. The
// next flip still waits for such a writer, or has no need to; the one after may not.
type intake struct {
	*queue
	broken bool

	epoch            int
	writers          [2]int
	current, retired *[]model.Message
}

func openIntake(s props.Setup, broken bool) (model.Broker, error) {
	return &intake{queue: newQueue(s, design{}), broken: broken, current: new([]model.Message)}, nil
}

// atomically stands for an atomic instruction.
func (in *intake) atomically(f func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f()
}

func (in *intake) Publish(_ context.Context, msgs ...model.Message) error {
	var epoch int
	var buffer *[]model.Message
	for buffer == nil {
		in.atomically(func() { epoch = in.epoch })
		in.Yield()
		in.atomically(func() {
			if in.broken || epoch == in.epoch {
				in.writers[epoch]++
				buffer = in.current
			}
		})
	}
	in.Yield()
	in.atomically(func() {
		*buffer = append(*buffer, msgs...)
		in.writers[epoch]--
		in.wake()
	})
	return nil
}

// flip retires the current buffer, if its turn has come.
func (in *intake) flip() {
	if in.retired == nil && in.backlog() == 0 && len(*in.current) > 0 {
		in.retired, in.current, in.epoch = in.current, new([]model.Message), 1-in.epoch
	}
}

// collect moves the retired buffer into the queue, if its writers have left.
func (in *intake) collect() {
	if in.retired != nil && in.writers[1-in.epoch] == 0 {
		in.apply(record{Messages: *in.retired})
		in.retired = nil
		in.wake()
	}
}

func (in *intake) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return in.join(topic, name, func(m *member) model.Consumer { return collector{m, in} })
}

type collector struct {
	*member
	intake *intake
}

func (c collector) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for ctx.Err() == nil {
		c.sweep()
		n, wake, due := c.take(into)
		if n > 0 {
			return n, nil
		}
		c.intake.atomically(c.intake.flip)
		c.Yield()
		c.intake.atomically(c.intake.collect)
		if err := c.Clock.Wait(ctx, wake, due); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}
