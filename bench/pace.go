package bench

import (
	"context"
	"math"
	"time"
)

// due returns when a batch should be sent in an open loop. The publishers take
// turns on one timetable, which starts at the first ack.
func (r *round) due(turn int64) time.Duration {
	return r.flowingAt + time.Duration(float64(turn)*r.gap())
}

// gap is the time from one turn to the next, in nanoseconds.
func (r *round) gap() float64 { return float64(r.load.Batch) / r.load.Rate * float64(time.Second) }

// pace publishes each batch when it is due, or as soon after as it can.
func (p *publisher) pace(ctx, sending context.Context) {
	r := p.r
	timer, err := newTimer(sending)
	if err != nil {
		r.abort(err)
		return
	}
	defer timer.close()

	// One batch goes ahead of the timetable, so that a broker's slow start does
	// not leave the publishers behind when measuring begins.
	p.stride = r.stride.Load()
	if p.index == 0 && (!p.admitted(sending) || !p.send(ctx, p.msgs, sendNow)) {
		return
	}
	select {
	case <-r.flowing:
	case <-sending.Done():
		return
	}

	turn := int64(p.index)
	for now := r.now(); !r.stopped.Load(); turn += int64(len(r.publishers)) {
		due := r.due(turn)
		if due >= r.until.load() {
			break
		}
		if due > now { // one that is behind need not read the clock to know it
			now = r.now()
		}
		if due > now {
			if timer.sleep(due-now) != nil || due >= r.until.load() {
				break
			}
			if now = r.now(); due >= r.from.load() {
				r.lag.record(now-due, 1)
			}
		}
		if !p.admitted(sending) || !p.send(ctx, p.msgs, due) {
			break
		}
	}
	p.giveUp(turn)
}

// giveUp accounts for the turns, from this one, that were due and never came.
// Leaving them out would drop the worst latencies, so each counts with the wait
// that it has had so far.
func (p *publisher) giveUp(turn int64) {
	r := p.r
	now, from, until := r.now(), r.from.load(), r.until.load()
	if until == never {
		return
	}
	// first is the publisher's first turn, from this one, that is due at or after a time.
	publishers, batch := int64(len(r.publishers)), int64(len(p.msgs))
	first := func(at time.Duration) int64 {
		return turn + publishers*int64(max(0, math.Ceil(float64(at-r.due(turn))/r.gap()/float64(publishers))))
	}
	begin, end := first(from), first(until)
	p.unsent = (end - begin) / publishers * batch
	for missed := begin; missed < end; missed += p.stride * publishers {
		r.confirm.record(now-r.due(missed), batch)
		r.endToEnd.record(now-r.due(missed), batch)
	}
}
