package brokercheck

import (
	"slices"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// diagnose tells a stuck message from a lost one, now that the calm has failed
// to bring it, by sending new traffic after it.
func (w *world) diagnose(a *engine.Actor) {
	w.mu.Lock()
	var sub *subState
	n := -1
	for i := 0; i < len(w.subs) && n < 0; i++ {
		sub = &w.subs[i]
		n = slices.IndexFunc(sub.fates, func(f fate) bool { return f.open() })
	}
	distant := w.distant() != nil
	w.mu.Unlock()
	// A broker may keep a key, or room, for a consumer that has not been closed.
	// Then only a message that the probes bring after all proves anything.
	absent := w.absent.Load() > 0
	switch {
	case absent && n < 0, n < 0 && w.Server == nil && w.life.Load() != nil && distant: // which takes room too
		w.excuse()
		return
	case w.life.Load() == nil:
		w.jammed("the broker does not start: its Open, or the Close before that, does not return")
		return
	case int(w.subscribed.Load()) < w.earlySubs():
		w.jammed("subscribing does not succeed")
		return
	case n < 0:
		w.jammed("publishing or settling does not finish, though the faults have stopped")
		return
	case w.blamePoison(sub):
		return
	}

	w.mu.Lock()
	w.probing = true
	behind := w.aboutDistant(n)
	w.mu.Unlock()
	if !w.mayHideDead() {
		w.inspectAll(a) // the calm has not looked, and it may have died too soon
	}
	m := w.load.message(n)
	sameKey, noKey := model.Message{ID: probePrefix + "1", Topic: m.Topic, Key: m.Key}, model.Message{ID: probePrefix + "2", Topic: m.Topic}
	state := func() (arrived, passed, alive bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !sub.fates[n].open(), slices.Contains(sub.probes, sameKey.ID), len(sub.probes) > 0
	}
	// The probes have an actor of their own, since their publish may block too.
	w.run.Go("prober", func(a *engine.Actor) {
		w.persist(a, func(l *life) error {
			ctx, cancel := w.callContext(l.ctx)
			defer cancel()
			return l.broker.Publish(ctx, noKey, w.spelled(sameKey))
		})
	})
	a.AwaitFor(w.patience()/3, func() bool { arrived, passed, _ := state(); return arrived || passed })
	a.Sleep(w.pastLease())
	switch arrived, passed, alive := state(); {
	case absent && !arrived:
		w.excuse()
	case arrived, passed: // it was stuck, or is lost, and the history shows which
	case alive, w.run.Virtual():
		w.run.Record(finding(model.Stuck, m.ID, sub.name, "%s never reaches %s, and nor does a later message of its key%s", m.ID, sub.name, behind))
		if w.Server != nil && w.load.behindDistant(n) {
			w.done.Store(true) // or all that waits with it would be reported as lost
		}
	default:
		w.jammed("the broker delivers nothing, though the faults have stopped")
	}
}

// blamePoison ends a run on a server whose standstill is that of a poison message
// that fails for ever. A growing back-off keeps its count too low for auditLate,
// and all that waits behind it would be reported as lost.
func (w *world) blamePoison(sub *subState) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.load.Poison - 1
	if w.Server == nil || n < 0 || n >= len(sub.fates) {
		return false
	}
	// It has come more often than both clients together allow, and also in the calm.
	f := &sub.fates[n]
	if !f.open() || f.deliveries <= 2*MaxAttempts || w.run.Now().Sub(f.trail.sentAt) > w.patience() {
		return false
	}
	id := w.messages[n].ID
	w.run.Record(finding(model.WrongDeadLetter, id, sub.name,
		"%s keeps getting %s after %d attempts, where %d should have dead-lettered it", sub.name, id, f.deliveries, MaxAttempts))
	w.done.Store(true)
	return true
}

func (w *world) excuse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused = true
}

// probed takes a delivery out of the run once the probes are under way, since
// the verdict is about the calm before them. The caller holds the lock.
func (c *consumer) probed(t *turn) {
	if t.message < 0 {
		c.sub.probes = append(c.sub.probes, t.ID)
	} else if f := &c.sub.fates[t.message]; f.open() {
		c.change(f, func() { f.applied = true })
		c.run.Record(finding(model.Stuck, t.ID, c.sub.name, "%s did not reach %s until other traffic woke the broker%s", t.ID, c.sub.name, c.aboutDistant(t.message)))
	}
	t.message = -1
}
