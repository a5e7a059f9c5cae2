package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// CommitsWhatWasPolled commits on a timer. The twin commits only what it has handled.
func CommitsWhatWasPolled(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		var ready basket
		go func() {
			for sleep(ctx, 500*time.Millisecond, nil) {
				ds := ready.first(all)
				l.commit(ctx, ds...)
				ready.remove(ds)
			}
		}()
		return l.each(ctx, 1, func(ds []model.Delivery) error {
			if broken {
				ready.put(ds...)
			}
			err := l.insist(ctx, ds[0])
			if err == nil && !broken {
				ready.put(ds...)
			}
			return err
		})
	})
}

// CommitsPastRunning handles a batch side by side. Like an offset, a commit
// covers all that came before. The twin commits only what has no gap before it.
func CommitsPastRunning(broken bool) props.Service {
	return twoKeys(ownLoop(func(ctx context.Context, l loop) error {
		return l.each(ctx, 4, func(batch []model.Delivery) error {
			finished := make(chan int, len(batch))
			for i, d := range batch {
				go func() {
					if l.insist(ctx, d) == nil {
						finished <- i
					}
				}()
			}
			done := make([]bool, len(batch)+1)
			for committed := 0; committed < len(batch); {
				select {
				case i := <-finished:
					done[i] = true
					offset := slices.Index(done, false)
					if broken {
						offset = max(committed, i+1)
					}
					l.commit(ctx, batch[committed:offset]...)
					committed = offset
				case <-ctx.Done():
					return nil
				}
			}
			return nil
		})
	}))
}

// GoesOnAfterFailure works through a batch, and tries again later what failed.
// The twin puts off the rest of that key too.
func GoesOnAfterFailure(broken bool) props.Service {
	s := ownLoop(func(ctx context.Context, l loop) error {
		return l.each(ctx, 4, func(batch []model.Delivery) error {
			for {
				failed := map[string]bool{}
				var later []model.Delivery
				for _, d := range batch {
					if failed[d.Key] && !broken || l.apply(ctx, d.Message) != nil {
						failed[d.Key], later = true, append(later, d)
					} else {
						l.commit(ctx, d)
					}
				}
				if batch = later; len(batch) == 0 || !sleep(ctx, time.Second, nil) {
					return ctx.Err()
				}
			}
		})
	})
	s.Broker.Pipelined = true
	return s
}

// NoFlushOnStop writes in batches of three, or after a second. When it is
// stopped it commits its position, and the twin writes the short batch first.
func NoFlushOnStop(broken bool) props.Service {
	return ownLoop(func(ctx context.Context, l loop) error {
		var batch []model.Delivery
		flush := func(ctx context.Context) error {
			for _, d := range batch {
				if err := l.insist(ctx, d); err != nil {
					return err
				}
			}
			return nil
		}
		for ctx.Err() == nil {
			patience := time.Hour
			if len(batch) > 0 {
				patience = time.Second
			}
			wait, cancel := context.WithTimeout(ctx, patience)
			ds, err := l.receive(wait, 3-len(batch))
			cancel()
			batch = append(batch, ds...)
			if (err != nil || len(batch) == 3) && ctx.Err() == nil {
				if flush(ctx) == nil {
					l.commit(ctx, batch...)
				}
				batch = nil
			}
		}
		last := context.WithoutCancel(ctx)
		if broken || flush(last) == nil {
			l.commit(last, batch...)
		}
		return nil
	})
}

// parking is a loop that tries each message three times and then calls giveUp,
// which reports whether to ack it. If not, the loop starts afresh.
func parking(giveUp func(context.Context, loop, model.Message) bool) props.Service {
	s := ownLoop(func(ctx context.Context, l loop) error {
		return l.each(ctx, 1, func(ds []model.Delivery) error {
			m, err := ds[0].Message, errors.ErrUnsupported
			for try := 0; try < 3 && err != nil && m.Key != "x"; try++ {
				if try > 0 {
					sleep(ctx, time.Second, nil)
				}
				err = l.apply(ctx, m)
			}
			if err != nil && !giveUp(ctx, l, m) {
				return err
			}
			l.commit(context.WithoutCancel(ctx), ds...)
			return nil
		})
	})
	s.Broker.DeadLetterTopic = "parked"
	return s
}

func (l loop) park(ctx context.Context, m model.Message) error {
	m.Topic = "parked"
	return l.env.Broker.Publish(context.WithoutCancel(ctx), m)
}

// IgnoresParkingError acks a message that it could not dead-letter. Its input
// has a payment to an account that it does not support.
func IgnoresParkingError(broken bool) props.Service {
	s := parking(func(ctx context.Context, l loop, m model.Message) bool {
		return ctx.Err() == nil && (l.park(ctx, m) == nil || broken)
	})
	s.Input = props.Messages("payments", events("x1", "a1")...)
	return s
}

// ShutdownIsFailure dead-letters a message whose handler was cancelled by a stop.
func ShutdownIsFailure(broken bool) props.Service {
	return parking(func(ctx context.Context, l loop, m model.Message) bool {
		return (broken || ctx.Err() == nil) && l.park(ctx, m) == nil
	})
}

// PrefetchRunsOut fetches ahead of its one worker, and renews the lease of the
// message at work. The twin renews those that wait as well.
func PrefetchRunsOut(broken bool) props.Service {
	renewed := all
	if broken {
		renewed = 1
	}
	return renewing(renewed, func(ctx context.Context, l loop) error {
		fetched := make(chan model.Delivery, 16)
		defer close(fetched)
		go func() {
			for d := range fetched {
				if l.insist(ctx, d) == nil {
					l.commit(ctx, d)
				}
			}
		}()
		return l.each(ctx, 4, func(ds []model.Delivery) error {
			for _, d := range ds {
				fetched <- d
			}
			return nil
		})
	})
}
