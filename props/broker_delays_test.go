package props_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A laterQueue keeps each key's order and has delays, with one flaw or none.
type laterQueue struct {
	props.Setup
	flaw string

	mu       sync.Mutex
	subs     []*laterSub
	receipts uint64
	changed  chan struct{}
}

type laterSub struct {
	*laterQueue
	topic, name string
	jobs        []*laterJob
}

type laterJob struct {
	model.Delivery
	due     time.Time
	delayed bool
}

func later(flaw string) props.Broker {
	return props.Broker{Guarantees: model.Ordered | model.Leases | model.Delays, Open: func(_ context.Context, s props.Setup) (model.Broker, error) {
		return &laterQueue{Setup: s, flaw: flaw, changed: make(chan struct{})}, nil
	}}
}

func (q *laterQueue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (*laterQueue) Close() error { return nil }

func (q *laterQueue) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.IndexFunc(q.subs, func(s *laterSub) bool { return s.name == name }); i >= 0 {
		return q.subs[i], nil
	}
	q.subs = append(q.subs, &laterSub{laterQueue: q, topic: topic, name: name})
	return q.subs[len(q.subs)-1], nil
}

func (q *laterQueue) Publish(ctx context.Context, msgs ...model.Message) error {
	return q.PublishAfter(ctx, 0, msgs...)
}

func (q *laterQueue) PublishAfter(_ context.Context, delay time.Duration, msgs ...model.Message) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	delayed, timerSet := delay > 0, false
	switch q.flaw {
	case "ignores the delay":
		delay = 0
	case "counts in whole seconds":
		delay = delay.Truncate(time.Second)
	case "counts milliseconds in 32 bits":
		delay = time.Duration(int32(delay.Milliseconds())) * time.Millisecond
	case "takes at most 15 minutes":
		if delay > 15*time.Minute {
			return model.ErrRefused
		}
	}
	for _, s := range q.subs {
		timerSet = timerSet || slices.ContainsFunc(s.jobs, func(j *laterJob) bool { return j.delayed })
		for _, m := range msgs {
			j := &laterJob{model.Delivery{Message: m}, q.Clock.Now().Add(delay), delayed}
			if q.flaw == "keeps one delayed message for a key" && delayed {
				s.jobs = slices.DeleteFunc(s.jobs, func(old *laterJob) bool { return old.delayed && old.Key == m.Key && old.Topic == m.Topic })
			}
			if s.topic == m.Topic {
				s.jobs = append(s.jobs, j)
			}
		}
	}
	if q.flaw != "never moves its timer" || !delayed || !timerSet {
		q.wake()
	}
	return nil
}

func (s *laterSub) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for {
		s.mu.Lock()
		now, changed, busy := s.Clock.Now(), s.changed, map[string]bool{}
		var next time.Time
		for _, j := range s.jobs {
			if j.Key != "" && (!j.delayed || s.flaw == "holds up the key") {
				if busy[j.Key] {
					continue
				}
				busy[j.Key] = true
			}
			if !j.due.After(now) {
				s.receipts++
				j.Receipt, j.due = s.receipts, now.Add(s.Lease)
				into[0] = j.Delivery
				s.wake()
				s.mu.Unlock()
				return 1, nil
			}
			if (next.IsZero() || j.due.Before(next)) && (j.Receipt != 0 || s.flaw != "wakes only for leases") {
				next = j.due
			}
		}
		s.mu.Unlock()
		if err := s.Clock.Wait(ctx, changed, next); err != nil {
			return 0, err
		}
	}
}

func (s *laterSub) Ack(_ context.Context, ds ...model.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs = slices.DeleteFunc(s.jobs, func(j *laterJob) bool { return j.Receipt == ds[0].Receipt })
	s.wake()
	return nil
}

func (s *laterSub) Nack(_ context.Context, ds ...model.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		if j.Receipt == ds[0].Receipt || s.flaw == "a nack frees the whole key" && j.Key == ds[0].Key && j.Receipt == 0 {
			j.due = s.Clock.Now()
		}
	}
	s.wake()
	return nil
}

// A shiftedClock is ahead of the run's.
type shiftedClock struct {
	model.Clock
	by time.Duration
}

func (c shiftedClock) Now() time.Time { return c.Clock.Now().Add(c.by) }

func (c shiftedClock) Wait(ctx context.Context, wake <-chan struct{}, deadline time.Time) error {
	if !deadline.IsZero() {
		deadline = deadline.Add(-c.by)
	}
	return c.Clock.Wait(ctx, wake, deadline)
}

func TestDelayedMessagesMustWaitAndThenCome(t *testing.T) {
	for flaw, c := range map[string]struct {
		kind model.Kind
		text string
	}{
		"ignores the delay":                   {model.Early, "publishes evt-1 with a delay of"},
		"counts in whole seconds":             {model.Early, "after 2s, though it was published with a delay of 2.25s"},
		"counts milliseconds in 32 bits":      {model.Early, "after 100ms"},
		"a nack frees the whole key":          {model.Early, "got evt-1 after 0s"},
		"keeps one delayed message for a key": {model.Lost, "publishes evt-1 with a delay of"},
		"wakes only for leases":               {model.Stuck, "until other traffic woke the broker"},
		"never moves its timer":               {model.Stuck, "until other traffic woke the broker"},
		"holds up the key":                    {model.Stuck, "of the same key, has a delay of"},
	} {
		t.Run(flaw, func(t *testing.T) { breaks(t, later(flaw), c.kind, model.Delays, c.text) })
	}
	t.Run("a restart ends every delay", func(t *testing.T) {
		b := ours("memory")
		b.Open = func(ctx context.Context, s props.Setup) (model.Broker, error) {
			if files, _ := s.Disk.List(); len(files) > 0 {
				s.Clock = shiftedClock{s.Clock, model.MaxDelay}
			}
			return ours("memory").Open(ctx, s)
		}
		breaks(t, b, model.Early, model.Delays, "crashes")
	})
	for _, twin := range []string{"no flaw", "takes at most 15 minutes"} {
		t.Run(twin, func(t *testing.T) { keeps(t, later(twin), model.Delays) })
	}
}

// asServer runs the check for real servers on b, in a bubble so that it takes no time.
func asServer(t *testing.T, b props.Broker) (r props.Report) {
	synctest.Test(t, func(t *testing.T) {
		open, byPrefix := b.Open, map[string]model.Broker{}
		b.Server, b.Open = calmServer{}, func(ctx context.Context, s props.Setup) (_ model.Broker, err error) {
			if byPrefix[s.Prefix] == nil {
				s.Yield = nil
				byPrefix[s.Prefix], err = open(ctx, s)
			}
			return byPrefix[s.Prefix], err
		}
		r = verify(t, b, props.Search{Seed: 1, Schedules: 2})
	})
	return r
}

func TestDelaysOnRealTime(t *testing.T) {
	for flaw, want := range map[string]model.Verdict{
		"no flaw": model.Held, "takes at most 15 minutes": model.Held,
		"ignores the delay": model.Violated, "holds up the key": model.Violated,
	} {
		if r := asServer(t, later(flaw)); r.Verdict != want || verdictOn(r, model.Delays) != want {
			t.Errorf("%s: %s", flaw, r)
		}
	}
}

func TestDelaysThatCannotBeTriedAreNotHeld(t *testing.T) {
	boasting := props.Broker{Guarantees: model.Delays, Open: func(context.Context, props.Setup) (model.Broker, error) {
		return struct{ model.Broker }{broker.New(broker.Options{})}, nil
	}}
	if r := verify(t, boasting, props.Search{}); r.Verdict != model.Inconclusive || !strings.Contains(r.Reason, "not a model.Delayer") {
		t.Error(r)
	}
	r := verify(t, ours("memory"), brokerScript("", "ack-lost at warehouse/1 ack 1"))
	if r.Verdict != model.Held || verdictOn(r, model.Delays) != model.Inconclusive || verdictOn(r, model.KeepsHeaders) != model.Inconclusive {
		t.Error(r)
	}
}
