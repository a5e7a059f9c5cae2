package queue_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// A rig is a queue with two consumers. A message's key is the first letter of its id.
type rig struct {
	*testing.T
	*queue.Queue
	a, b    *queue.Consumer
	entries map[string]*queue.Entry
}

func run(t *testing.T, rules queue.Rules, script func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		rules.MaxAttempts, rules.Lease, rules.Backoff = 2, time.Minute, time.Second
		r := rig{T: t, Queue: &queue.Queue{Rules: rules, Changed: func(*queue.Entry, queue.Change) {}}, entries: map[string]*queue.Entry{}}
		r.a, _ = r.Join(&queue.Process{}, "t", "s")
		r.b, _ = r.Join(&queue.Process{}, "t", "s")
		if _, err := r.Join(&queue.Process{}, "other", "s"); err == nil {
			t.Error("a subscription serves two topics")
		}
		script(r)
	})
}

func (r rig) add(delay time.Duration, ids ...string) {
	for _, id := range ids {
		r.entries[id] = &queue.Entry{Message: model.Message{ID: id, Key: id[:1]}, Sub: r.a.Sub}
		r.Add(r.entries[id], delay)
	}
}

func (r rig) takes(c *queue.Consumer, want string) {
	r.Helper()
	var ids []string
	for _, e := range r.Take(c, 9, false) {
		ids = append(ids, e.ID)
	}
	if got := strings.Join(ids, " "); got != want {
		r.Errorf("took %q, not %q", got, want)
	}
}

func (r rig) wait(d time.Duration) {
	time.Sleep(d)
	r.Expire()
}

func TestAKeyWaitsAsTheRulesSay(t *testing.T) {
	for want, rules := range map[string]queue.Rules{"x1 y1": {}, "x1 x2 y1": {Pipelined: true}, "x1 x2 y1 ": {Unordered: true}, "": {Manual: true}} {
		run(t, rules, func(r rig) {
			r.add(0, "x1", "x2", "y1")
			r.takes(r.a, strings.TrimSpace(want))
			r.takes(r.b, "")
		})
	}
}

func TestAFailingMessageBacksOffAndIsBuried(t *testing.T) {
	run(t, queue.Rules{}, func(r rig) {
		r.add(0, "x1", "x2")
		r.takes(r.a, "x1")
		first := r.entries["x1"].Delivery()
		r.Nack(r.entries["x1"])
		r.takes(r.b, "")
		r.wait(time.Second)
		r.takes(r.b, "x1")
		if _, holds := r.a.Find(first); holds {
			r.Error("a turn that is over still holds the message")
		}
		r.wait(time.Minute)
		r.takes(r.a, "x2")
		r.Ack(r.entries["x2"])
		if revived := r.Revive(); len(revived) != 1 {
			r.Errorf("%d dead letters", len(revived))
		}
		r.takes(r.a, "x1")
	})
}

func TestADelayedMessageHoldsUpNoOther(t *testing.T) {
	run(t, queue.Rules{}, func(r rig) {
		r.add(time.Second, "x1")
		r.add(0, "x2")
		r.takes(r.a, "x2")
		r.wait(time.Second - 1)
		r.takes(r.b, "")
		r.wait(1)
		r.takes(r.b, "x1")
	})
}

func TestLeavingWakesAnotherAndChargesOnlyACrash(t *testing.T) {
	for charge, attempt := range map[bool]int{false: 1, true: 2} {
		run(t, queue.Rules{}, func(r rig) {
			r.add(0, "x1")
			r.takes(r.a, "x1")
			r.Await(r.b)
			r.Drop(r.a.Process, charge)
			<-r.b.Wake
			if r.takes(r.b, "x1"); r.entries["x1"].Delivery().Attempt != attempt {
				r.Errorf("charge %t: not attempt %d", charge, attempt)
			}
		})
	}
}
