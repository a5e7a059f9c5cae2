package zoo

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A batcher has the first publisher to arrive write for those that follow it.
// The mistake is to keep the result with the batcher and not with the batch,
// where a follower that is slow to wake finds that of a later one.
type batcher struct {
	*queue
	broken bool

	gate   sync.Mutex
	open   *batch
	failed bool
}

type batch struct {
	messages []model.Message
	written  chan struct{}
	failed   bool
}

func openBatcher(s props.Setup, broken bool) (model.Broker, error) {
	b := &batcher{queue: newQueue(s, design{logged: true}), broken: broken}
	var err error
	if b.log, err = openJournal(s.Disk, 0, b.apply); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *batcher) Publish(ctx context.Context, msgs ...model.Message) error {
	mine, leads := b.board(msgs)
	result := &mine.failed
	if b.broken {
		result = &b.failed
	}
	if leads {
		b.Yield()
	} else if err := b.Clock.Wait(ctx, mine.written, time.Time{}); err != nil {
		return err
	}
	b.gate.Lock()
	defer b.gate.Unlock()
	if leads {
		b.open, *result = nil, b.store(mine.messages) != nil
		close(mine.written)
	}
	if *result {
		return errors.New("the batch could not be written")
	}
	return nil
}

// board adds msgs to the open batch, and reports whether they are its first.
func (b *batcher) board(msgs []model.Message) (_ *batch, first bool) {
	b.gate.Lock()
	defer b.gate.Unlock()
	if first = b.open == nil; first {
		b.open = &batch{written: make(chan struct{})}
	}
	b.open.messages = append(b.open.messages, msgs...)
	return b.open, first
}
