package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A publisher sends one batch after another, and retries each until it is confirmed.
type publisher struct {
	r     *round
	index int
	first uint64 // its position in the traffic at sequence number 0

	minted atomic.Uint64 // no id at or past this sequence number exists
	_      [64]byte      // consumers read the fields above, and should not slow the writes below

	confirmed atomic.Uint64 // every message below this sequence number is
	started   uint64        // no message at or past this one was sent
	unsent    int64         // messages that were due when an open loop ended
	timed     int64         // messages whose id has a time

	ids     mint
	credit  int   // batches that the window has room for
	keyAt   int   // where the next key stands in the traffic's order
	stride  int64 // one message in so many is timed
	untimed int64 // messages before the next timed one
	msgs    []model.Message
}

func newPublisher(r *round, index int) *publisher {
	start := r.traffic.start(index, r.load.Publishers)
	p := &publisher{r: r, index: index, first: uint64(start), keyAt: start, msgs: make([]model.Message, r.load.Batch)}
	p.ids.head = encode(uint64(r.tag) + uint64(index))
	for i := range p.msgs {
		p.msgs[i].Topic = r.topic
	}
	return p
}

// sendNow stands for the time of sending where no time was set beforehand.
const sendNow time.Duration = -1

// flood publishes quota messages as fast as the broker confirms them, or fewer
// if sending ends first. Calls use ctx, which outlasts it, so that stopping
// leaves no publish unknown.
func (p *publisher) flood(ctx, sending context.Context, quota uint64) {
	for p.started < quota && !p.r.stopped.Load() && p.admitted(sending) {
		if !p.send(ctx, p.msgs[:min(uint64(len(p.msgs)), quota-p.started)], sendNow) {
			return
		}
	}
}

// admitted waits until the window has room for a batch, unless ctx ends.
func (p *publisher) admitted(ctx context.Context) bool {
	if p.credit == 0 {
		p.credit, p.stride = p.r.window.take(ctx, len(p.msgs), len(p.r.publishers)), p.r.stride.Load()
	}
	p.credit--
	return p.credit >= 0
}

// fill makes msgs the next messages.
func (p *publisher) fill(msgs []model.Message) {
	t := p.r.traffic
	for i := range msgs {
		if p.ids.block == "" {
			p.ids.refill()
			p.minted.Store(p.ids.made)
		}
		m := &msgs[i]
		m.ID, p.ids.block = p.ids.block[:idLen], p.ids.block[idLen:]
		m.Key = t.key(t.order[p.keyAt])
		m.Payload = t.payload(t.lent, p.first+p.started)
		p.started++
		if p.keyAt++; p.keyAt == len(t.order) {
			p.keyAt = 0
		}
	}
}

// send publishes the next len(msgs) messages, and reports whether they were confirmed.
func (p *publisher) send(ctx context.Context, msgs []model.Message, sent time.Duration) bool {
	r := p.r
	p.fill(msgs)
	timed := int64(0)
	for ; p.untimed < int64(len(msgs)); p.untimed += p.stride {
		if sent == sendNow {
			sent = r.now()
		}
		msgs[p.untimed].ID = p.ids.stamp(msgs[p.untimed].ID, sent)
		timed++
	}
	p.untimed -= int64(len(msgs))
	p.timed += timed

	if err := p.call(ctx, msgs); err != nil && !p.retry(ctx, msgs, err) {
		return false
	}
	p.confirmed.Store(p.started)
	if timed > 0 && sent >= r.from.load() {
		r.confirm.record(r.now()-sent, timed)
	}
	return true
}

func (p *publisher) call(ctx context.Context, msgs []model.Message) error {
	j := p.r.journal
	if j == nil {
		return p.r.broker().Publish(ctx, msgs...)
	}
	j.publishing(msgs)
	err := p.r.broker().Publish(ctx, msgs...)
	j.published(msgs, err)
	return err
}

// retry sends again whatever err left unconfirmed, until ctx ends.
func (p *publisher) retry(ctx context.Context, msgs []model.Message, err error) bool {
	for failures := 1; err != nil; failures++ {
		left := msgs[:0]
		for i, m := range msgs {
			if model.ErrorOf(err, i) != nil {
				left = append(left, m)
			}
			if model.OutcomeOf(err, i) == model.Unknown {
				p.r.resent.Store(p.r.tag.parse(m.ID), true)
			}
		}
		if len(left) == 0 {
			break
		}
		if failures == 3 && p.r.confirmed() == 0 && len(left) == len(msgs) && model.OutcomeOf(err, 0) == model.Refused {
			p.r.abort(fmt.Errorf("the first publish: %w", err))
			return false
		}
		if !p.r.failed(ctx, fmt.Errorf("publish: %w", err)) {
			return false
		}
		msgs = left
		err = p.call(ctx, msgs)
	}
	return true
}
