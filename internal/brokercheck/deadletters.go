package brokercheck

import (
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// mayHideDead reports whether dead letters could explain a standstill. If not,
// to read them would only wake a broker that should have woken by itself.
func (w *world) mayHideDead() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.run.Virtual() || w.upsets > 0 || !w.Guarantees.Has(model.DeadLetters) {
		return true
	}
	return slices.ContainsFunc(w.subs, func(s subState) bool {
		return slices.ContainsFunc(s.fates, func(f fate) bool { return f.wasDead || f.deliveries >= MaxAttempts })
	})
}

func (w *world) inspectAll(a *engine.Actor) {
	for i := range w.subs {
		sub := &w.subs[i]
		w.mu.Lock()
		exists := sub.since != 0
		w.mu.Unlock()
		if exists {
			w.persist(a, func(*life) error { return w.inspect(a, sub) })
		}
	}
}

// inspectLate reads the dead letters after a long standstill. A message that
// was owed all that time must not have been waiting for the read.
func (w *world) inspectLate(a *engine.Actor) {
	type debt struct{ sub, message int }
	var debts []debt
	w.mu.Lock()
	for i := range w.subs {
		for n := range w.subs[i].fates {
			if w.subs[i].fates[n].open() {
				debts = append(debts, debt{i, n})
			}
		}
	}
	w.mu.Unlock()
	w.inspectAll(a)
	a.Sleep(1)
	w.mu.Lock()
	at := slices.IndexFunc(debts, func(d debt) bool { return w.subs[d.sub].fates[d.message].applied })
	w.mu.Unlock()
	if at >= 0 {
		id, sub := w.messages[debts[at].message].ID, w.subs[debts[at].sub].name
		// The finding is about no one message, so that its story tells of the dead one too.
		w.run.Record(finding(model.Stuck, "", sub, "%s did not reach %s until a read of the dead letters woke the broker", id, sub))
		w.done.Store(true)
		a.Await(w.over)
	}
}

// inspect reads a subscription's dead letters, and records those that are news.
func (w *world) inspect(a *engine.Actor, sub *subState) error {
	l := w.up(a)
	if l == nil {
		return nil
	}
	reader, ok := l.broker.(model.DeadLetterer)
	if !ok {
		return nil
	}
	w.mu.Lock()
	began := w.nextTick()
	w.mu.Unlock()
	ctx, cancel := w.callContext(l.ctx)
	defer cancel()
	dead, err := reader.DeadLetters(ctx, sub.name, 4*maxMessages)
	if err == nil {
		err = l.ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("reading dead letters: %w", err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range dead {
		d = w.shortened(d)
		n := indexOf(d.ID, len(w.messages))
		if n < 0 {
			continue
		}
		w.compareHeaders(n, d.Headers, sub.name, "the dead letters of %s have %s with other headers", "")
		f := &sub.fates[n]
		// An answer from before a revival ended says nothing about now.
		if f.dead || f.revivedAt > began {
			continue
		}
		w.run.Record(model.Event{Op: model.OpDead, ID: d.ID, Sub: sub.name, By: brokerName})
		w.auditEarly(sub, n)
		w.change(f, func() { f.dead, f.wasDead = true, true })
	}
	return nil
}

// reviving is a revivedAt that is later than every tick.
const reviving = 1 << 62

// revive sends back the dead letters that are known, and reports whether there
// were any. The poison message is cured first.
func (w *world) revive(a *engine.Actor, sub *subState) bool {
	var ids []string
	var fates []*fate
	tried := false
	w.mu.Lock()
	for n := range sub.fates {
		if f := &sub.fates[n]; f.dead {
			ids, fates = append(ids, w.spelled(w.messages[n].Message).ID), append(fates, f)
			w.cured, f.upsets = true, w.upsets
			tried = w.triedInFull(sub, n) || tried
			// This comes first, since the message may be back before the call is.
			w.run.Record(model.Event{Op: model.OpRevive, ID: w.messages[n].ID, Sub: sub.name, By: a.Name()})
			w.change(f, func() { f.dead, f.deliveries, f.nacks, f.nackers, f.revivedAt = false, 0, 0, 0, reviving })
			if f.trail != nil {
				*f.trail = trail{stint: f.trail.stint + 1}
			}
		}
	}
	w.mu.Unlock()
	if len(ids) == 0 {
		return false
	}
	w.persist(a, func(l *life) error {
		ctx, cancel := w.callContext(l.ctx)
		defer cancel()
		return l.broker.(model.DeadLetterer).Revive(ctx, sub.name, ids...)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range fates {
		f.revivedAt = w.nextTick()
	}
	if tried {
		w.situations |= revived
	}
	return true
}

// persist repeats a call to the broker until it succeeds, or the run is over.
func (w *world) persist(a *engine.Actor, call func(*life) error) {
	for failures := 0; ; failures++ {
		l := w.up(a)
		if l == nil {
			return
		}
		err := call(l)
		if err == nil && l.ctx.Err() == nil {
			return
		}
		w.backOff(a, failures, "", err)
	}
}
