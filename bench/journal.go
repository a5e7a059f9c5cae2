package bench

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A journal puts a round's events in one order and feeds them to the checker.
// Publishers and consumers only append short entries; one goroutine turns those
// into events, so that no call waits for the checker unless it falls behind.
type journal struct {
	r *round

	mu     sync.Mutex
	page   []entry
	events int // that page stands for

	full, free chan []entry
	waited     atomic.Int64 // nanoseconds in which nobody could append
	done       chan struct{}

	scribe scribe
}

// An entry is one op on consecutive messages of a publisher.
type entry struct {
	first     uint64
	count     uint32
	publisher uint16
	sub       uint16
	op        model.Op
	opensCall bool
}

const (
	pageEvents = 4096
	pages      = 8
)

func startJournal(r *round) *journal {
	j := &journal{r: r, full: make(chan []entry, pages), free: make(chan []entry, pages), done: make(chan struct{})}
	for range pages - 1 {
		j.free <- nil
	}
	j.scribe.start(r)
	go j.judge()
	return j
}

func (j *journal) publishing(msgs []model.Message) {
	j.mu.Lock()
	for i := range msgs {
		j.append(model.OpPublish, 0, msgs[i].ID, i == 0)
	}
	j.unlock()
}

func (j *journal) published(msgs []model.Message, err error) {
	j.mu.Lock()
	for i := range msgs {
		switch {
		case err == nil || model.OutcomeOf(err, i) == model.Done:
			j.append(model.OpConfirm, 0, msgs[i].ID, false)
		case model.OutcomeOf(err, i) == model.Refused:
			j.append(model.OpRefuse, 0, msgs[i].ID, false)
		}
	}
	j.unlock()
}

// handled records the acks that a consumer is about to send. The handler has no
// effect of its own, so a message's first ack stands in for it.
func (j *journal) handled(sub int, ds []model.Delivery) {
	j.mu.Lock()
	for i := range ds {
		j.append(model.OpAck, uint16(sub), ds[i].ID, false)
	}
	j.unlock()
}

func (j *journal) append(op model.Op, sub uint16, id string, opensCall bool) {
	m := j.r.tag.parse(id)
	if m.publisher >= uint64(len(j.r.publishers)) {
		return // the subscription reports it
	}
	j.events++
	if n := len(j.page); n > 0 && !opensCall {
		if e := &j.page[n-1]; e.op == op && e.sub == sub && e.publisher == uint16(m.publisher) && e.first+uint64(e.count) == m.seq {
			e.count++
			return
		}
	}
	j.page = append(j.page, entry{m.seq, 1, uint16(m.publisher), sub, op, opensCall})
}

func (j *journal) unlock() {
	if j.events >= pageEvents {
		j.full <- j.page
		began := time.Now()
		j.page, j.events = <-j.free, 0
		j.waited.Add(int64(time.Since(began)))
	}
	j.mu.Unlock()
}

func (j *journal) judge() {
	defer close(j.done)
	// A long run should end soon after a violation, but asking costs time in
	// step with the backlog, so it gets at most a twentieth.
	next := time.Now().Add(time.Second)
	for page := range j.full {
		j.scribe.write(page)
		j.free <- page[:0]
		if now := time.Now(); now.After(next) {
			if j.scribe.checker.Result().Verdict == model.Violated {
				j.r.broken.Store(true)
			}
			next = now.Add(time.Second + 20*time.Since(now))
		}
	}
}

// close returns the checker's result, once nobody appends any more.
func (j *journal) close(drained bool) model.Result {
	j.full <- j.page
	close(j.full)
	<-j.done
	if drained {
		j.scribe.checker.Add(model.Event{Op: model.OpDrained})
	}
	result := j.scribe.checker.Result()
	for i := range result.Violations {
		v := &result.Violations[i]
		v.ID, v.Other, v.Events = j.scribe.idOf(v.ID), j.scribe.idOf(v.Other), nil
	}
	return result
}
