package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

const interrupted = "interrupted"

// An outcome is the verdict on one round and, if that is held, its figures.
type outcome struct {
	model.Result
	messages, redeliveries, errors int64

	rate, fillRate, allocs    float64
	backlog, unsent           int64
	stride                    int64
	restart, resume, recovery time.Duration
	limit                     Limit
	span                      time.Duration
	timeline                  []Point
}

// doubtLoss says why messages that stopped coming may not be lost, or returns
// "" if they are: the broker answers, and has had time to bring them back.
func (c *conductor) doubtLoss() string {
	c.stopped.Store(true)
	c.stopSending()
	stalled := fmt.Sprintf("nothing moved for %v", c.patience().Round(time.Millisecond))
	c.mu.Lock()
	err, errAt := c.lastErr, c.lastErrAt
	c.mu.Unlock()
	if err != nil && c.now()-errAt < c.patience()/2 {
		return fmt.Sprintf("%s: %v", stalled, err)
	}
	if c.acked() >= c.confirmed() {
		return stalled + ": a publish did not return"
	}
	for _, s := range c.subs {
		if why := s.doubtLoss(); why != "" {
			return stalled + ": " + why
		}
	}

	ctx, cancel := context.WithTimeout(c.calls, max(c.load.Patience, time.Second))
	defer cancel()
	probe := model.Message{ID: c.topic + "-probe", Topic: c.topic + "-probe"}
	if err := c.broker().Publish(ctx, probe); err != nil {
		return fmt.Sprintf("%s, and the broker does not answer: %v", stalled, err)
	}
	if dl, ok := c.broker().(model.DeadLetterer); ok {
		for _, s := range c.subs {
			if dead, err := dl.DeadLetters(ctx, s.name, 1); err != nil {
				return fmt.Sprintf("%s, and the dead letters cannot be read: %v", stalled, err)
			} else if len(dead) > 0 {
				return fmt.Sprintf("%s was dead-lettered: give the broker a longer lease or more attempts", dead[0].ID)
			}
		}
	}
	if c.moved() {
		return stalled + ", until new traffic woke the broker"
	}
	return ""
}

func (s *subscription) doubtLoss() string {
	if s.acking.Load() > 0 {
		return "an ack did not return"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for m, err := range s.unacked {
		return fmt.Sprintf("%s arrived but was never acked: %v", s.r.tag.id(m), err)
	}
	return ""
}

// judge gives the verdict on a round that ended with err. Its workers have left.
func (c *conductor) judge(err error, doubt string) outcome {
	drained := err == nil || errors.Is(err, errStalled) && doubt == ""
	o := outcome{messages: c.acked(), errors: c.errors}
	unsure := 0
	for _, s := range c.subs {
		o.redeliveries += s.deliveries - s.acked.Load()
		unsure += len(s.unsure)
		c.audit(s, drained && c.journal == nil)
	}
	o.Verdict = model.Held
	if c.journal != nil {
		o.Result = c.journal.close(drained)
	}
	o.Violations = append(c.violations, o.Violations...)
	o.Violations = o.Violations[:min(len(o.Violations), model.MaxViolations)]

	reason := ""
	switch {
	case len(o.Violations) > 0:
		o.Verdict, o.Reason = model.Violated, ""
		return o
	case doubt != "":
		reason = doubt
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		reason = interrupted
	case err != nil:
		reason = err.Error()
	case unsure > 0 && !c.load.Kill:
		reason = fmt.Sprintf("%d acks have an unknown outcome: %v", unsure, c.lastErr)
	case c.idsCut():
		reason = fmt.Sprintf("ids of %d characters came back with only %d", timedIDLen, idLen)
	case c.last.acked == c.first.acked:
		reason = "no message was acked while measuring: run for longer"
	case o.Verdict == model.Held:
		c.figures(&o)
		return o
	default:
		reason = o.Reason
	}
	o.Verdict, o.Reason = model.Inconclusive, reason
	return o
}

// idsCut reports whether, in a drained round, an id came back without its time.
// What is left of it names the same message, so no other check can tell.
func (c *conductor) idsCut() bool {
	var timed int64
	for _, p := range c.publishers {
		timed += p.timed
	}
	return slices.ContainsFunc(c.subs, func(s *subscription) bool { return s.timed < timed })
}

// audit reports what a subscription acked though it was never sent and, if
// asked, what was confirmed and never came.
func (c *conductor) audit(s *subscription, losses bool) {
	report := func(kind model.Kind, publisher int, has bool, from, to uint64) {
		for seq := range s.ledgers[publisher].where(has, from, to) {
			if len(c.violations) >= model.MaxViolations {
				return
			}
			c.violate(model.Violation{Kind: kind, ID: c.tag.id(ref{uint64(publisher), seq}), Sub: s.name})
		}
	}
	for i, p := range c.publishers {
		if c.journal == nil {
			report(model.Phantom, i, true, p.started, p.minted.Load())
		}
		if losses {
			report(model.Lost, i, false, 0, p.confirmed.Load())
		}
	}
}

func (c *conductor) figures(o *outcome) {
	acks := float64(c.last.acked - c.first.acked)
	o.span = c.last.at - c.first.at
	if c.load.Backlog > 0 { // the last mark may have come a tick after the last ack
		o.span = 1
		for _, s := range c.subs {
			o.span = max(o.span, s.drained.load()-c.first.at)
		}
	}
	o.rate = acks / o.span.Seconds()
	o.allocs = float64(c.last.mallocs-c.first.mallocs) / acks
	o.backlog, o.stride, o.timeline = c.deepestBehind, c.stride.Load(), c.timeline
	for _, p := range c.publishers {
		o.unsent += p.unsent
	}
	if c.load.Backlog > 0 {
		o.fillRate, o.backlog = float64(c.load.Backlog)/(c.sentAll.load()-c.began).Seconds(), int64(c.load.Backlog)
	}
	if c.load.Kill {
		o.restart, o.resume = c.restarted.load()-c.killedAt, c.resumed.load()-c.killedAt
		o.recovery = max(o.resume, time.Duration(c.straggler.Load())-c.killedAt)
	}
	o.limit = c.limit(o)
}

func (c *conductor) limit(o *outcome) Limit {
	share := func(d time.Duration) float64 { return float64(d) / float64(o.span) }
	cores := min(len(c.publishers), runtime.GOMAXPROCS(0))
	switch l := c.load; {
	case l.Rate > 0 && float64(o.unsent) <= l.Rate*o.span.Seconds()/100 &&
		float64(c.last.confirmed-c.last.acked) <= float64(l.Batch*l.Publishers)+l.Rate*(o.span/10+l.Work).Seconds():
		return LimitNone
	case share(c.last.waited-c.first.waited) > 0.2:
		return LimitChecker
	case l.Backlog > 0 || share(c.last.shut-c.first.shut) > 0.2 || l.Rate > 0 && o.unsent == 0:
		return LimitConsumers
	case o.rate*c.ownCost().Seconds() > 0.5*float64(cores):
		return LimitGenerator
	}
	return LimitPublishers
}

// ownCost times what a publisher spends on a message outside the broker: it
// sends to one that does nothing. The best of a few tries is the least disturbed.
func (c *conductor) ownCost() time.Duration {
	load := c.load
	load.Publishers, load.Subscriptions = 1, 0
	r := newRound(load, c.target, c.traffic, c.histograms)
	var sink model.Broker = discard{}
	r.current.Store(&sink)
	p, calls, best := r.publishers[0], max(1, 4096/load.Batch), never
	p.stride = c.stride.Load()
	for range 3 {
		began := time.Now()
		for range calls {
			p.send(context.Background(), p.msgs, sendNow)
		}
		best = min(best, time.Since(began))
	}
	return best / time.Duration(calls*load.Batch)
}

type discard struct{ model.Broker }

func (discard) Publish(context.Context, ...model.Message) error { return nil }
