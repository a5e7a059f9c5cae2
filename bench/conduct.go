package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A conductor takes a round through its phases, and watches it meanwhile.
type conductor struct {
	*round
	length time.Duration // of warm-up and measuring together

	calls       context.Context // of every call to the broker
	sending     context.Context // ends when no new batch may start
	stopSending context.CancelFunc
	workers     sync.WaitGroup
	publishing  atomic.Int64 // publishers that have not returned
	crashing    atomic.Bool
	hung        string // the first call that never returned

	progress      int64         // a sum that grows whenever anything moves
	silence       time.Duration // since it last grew
	watchedAt     time.Duration
	horizon       mark // where the window's current count of acks began
	point         mark // the last point of the timeline
	first, last   mark // the two ends of the measured span
	killedAt      time.Duration
	began         time.Duration // when the publishers started
	sentAll       instant       // when the last publisher returned
	timeline      []Point
	pointEvery    time.Duration
	deepestBehind int64
}

// A mark is the state of a round at one time.
type mark struct {
	at, shut, waited time.Duration
	acked, confirmed int64
	mallocs          uint64
}

var (
	errStalled = errors.New("nothing moved")
	errBroken  = errors.New("the round is broken")
)

const (
	tick         = 2 * time.Millisecond
	slowTick     = 10 * time.Millisecond
	pointsAtMost = 200
)

// conduct runs the round. An error means that it could not be run at all.
func (r *round) conduct(ctx context.Context, length time.Duration) (outcome, error) {
	b, err := r.target.Open(ctx)
	if err != nil {
		return outcome{}, fmt.Errorf("open: %w", err)
	}
	r.current.Store(&b)
	if r.load.Check == CheckFull {
		r.journal = startJournal(r)
	}
	c := &conductor{round: r, length: length, pointEvery: 2 * slowTick}
	var endCalls context.CancelFunc
	c.calls, endCalls = context.WithCancel(ctx)
	c.sending, c.stopSending = context.WithCancel(c.calls)

	if r.load.Backlog > 0 {
		err = c.drainBacklog()
	} else {
		err = c.sustain()
	}
	var why string
	if errors.Is(err, errStalled) {
		why = unlessHung(c, "Publish or DeadLetters", c.doubtLoss)
	}
	endCalls()
	r.stopped.Store(true)
	r.ended.Store(true)
	closeErr := unlessHung(c, "Receive, Publish, Ack or Close", func() error { return c.close(ctx, err == nil) })
	if c.hung != "" {
		return c.abandon(), nil
	}
	if closeErr != nil && err == nil {
		r.abort(fmt.Errorf("close: %w", closeErr))
	}
	o := c.judge(err, why)
	if ctx.Err() != nil || o.Verdict == model.Violated {
		return o, nil
	}
	return o, r.fatal
}

// sustain warms up, measures and drains.
func (c *conductor) sustain() error {
	if err := c.join(c.load.Consumers, c.startConsumer); err != nil {
		return err
	}
	c.startPublishers()
	// A broker may take long over its first delivery, as when a group forms.
	if err := c.await(never, func() bool { return c.acked() > 0 }); err != nil {
		return err
	}
	c.flowingAt = c.now()
	close(c.flowing)
	if err := c.await(c.flowingAt+c.length/5, nil); err != nil {
		return err
	}
	c.startMeasuring()
	from := c.first.at
	until := from + c.length*4/5
	if c.load.Kill {
		if err := c.kill(from + (until-from)/3); err != nil {
			return err
		}
	}
	c.until.set(max(until, c.now()))
	if err := c.await(until, nil); err != nil {
		return err
	}
	// A rate needs at least one ack, however slow the broker or short the round.
	if err := c.await(never, func() bool { return c.acked() > c.first.acked || c.idle() }); err != nil {
		return err
	}
	c.last = c.mark(true)

	// Publishers in an open loop that are a little behind may catch up.
	if c.load.Rate > 0 {
		if err := c.await(c.now()+min(c.length/10, time.Second), func() bool { return c.publishing.Load() == 0 }); err != nil {
			return err
		}
	}
	c.stopped.Store(true)
	c.stopSending()
	return c.await(never, c.idle)
}

// idle reports whether the publishers have ended and all that they sent is acked.
func (c *conductor) idle() bool { return c.publishing.Load() == 0 && c.acked() >= c.confirmed() }

// drainBacklog publishes everything, and only then consumes.
func (c *conductor) drainBacklog() error {
	leave := func(_ *subscription, consumer model.Consumer) { _ = unlessHung(c, "Close", consumer.Close) }
	if err := c.join(1, leave); err != nil {
		return err
	}
	c.from.set(0)
	c.stride.Store(strideFor(float64(c.load.Backlog)))
	c.startPublishers()
	if err := c.await(never, func() bool { return c.publishing.Load() == 0 }); err != nil {
		return err
	}
	c.startMeasuring()
	if err := c.join(c.load.Consumers, c.startConsumer); err != nil {
		return err
	}
	err := c.await(never, c.idle)
	c.last = c.mark(true)
	return err
}

// kill crashes the broker at a time, and waits until messages flow again.
func (c *conductor) kill(at time.Duration) error {
	if err := c.await(at, nil); err != nil {
		return err
	}
	c.killedAt = c.now()
	c.crashing.Store(true)
	c.workers.Go(func() {
		defer c.crashing.Store(false)
		b, err := c.target.Crash(c.calls, c.broker())
		if err != nil {
			c.abort(fmt.Errorf("kill and restart: %w", err))
			return
		}
		c.current.Store(&b)
		c.restarted.set(c.now())
	})
	return c.await(never, func() bool { return c.resumed.load() != never })
}

// join makes n consumers for each subscription, and passes them to use.
func (c *conductor) join(n int, use func(*subscription, model.Consumer)) error {
	for _, s := range c.subs {
		for range n {
			consumer := unlessHung(c, "Subscribe", func() model.Consumer {
				consumer, err := c.broker().Subscribe(c.calls, c.topic, s.name)
				if err != nil {
					c.abort(fmt.Errorf("subscribe: %w", err))
					return nil
				}
				return consumer
			})
			if consumer == nil {
				return errBroken
			}
			if e, ok := consumer.(model.Extender); ok {
				c.lease = e.Lease()
			}
			use(s, consumer)
		}
	}
	return nil
}

func (c *conductor) startConsumer(s *subscription, consumer model.Consumer) {
	c.workers.Go(func() { s.consume(c.calls, consumer) })
}

func (c *conductor) startPublishers() {
	c.began = c.now()
	c.horizon = mark{at: c.began}
	c.publishing.Store(int64(len(c.publishers)))
	for i, p := range c.publishers {
		quota := uint64(fieldMask)
		if c.load.Backlog > 0 {
			quota = uint64((c.load.Backlog + i) / len(c.publishers))
		}
		c.workers.Go(func() {
			if c.load.Rate > 0 {
				p.pace(c.calls, c.sending)
			} else {
				p.flood(c.calls, c.sending, quota)
			}
			if c.publishing.Add(-1) == 0 {
				c.sentAll.set(c.now())
			}
		})
	}
}

func (c *conductor) startMeasuring() {
	c.first = c.mark(true)
	c.point = c.first
	c.from.set(c.first.at)
}
