package brokercheck

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// disturb puts a real server through each of its faults once, with traffic
// under way, and then stops the publishers.
func (w *world) disturb(a *engine.Actor) {
	defer w.enough.Store(true)
	offer := w.Server.Faults()
	if !w.Guarantees.Has(model.SurvivesKill) {
		offer = offer.Minus(chaos.SetOf(chaos.BrokerCrash))
	}
	faults := slices.Collect(offer.Each())
	rand.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, f := range faults {
		if !w.flow(a) {
			return
		}
		if !a.Force(chaos.OpServer, f) {
			continue
		}
		w.setUpset(true, f)
		err := w.Server.Inject(w.run.Context(), f, w.pastLease())
		w.setUpset(false, f)
		if err != nil {
			w.run.Abort(fmt.Errorf("injecting %s: %w", f, err))
			return
		}
	}
	w.flow(a)
}

// flow waits until messages move again, and then lets them for a while: holds
// can be checked only between faults.
func (w *world) flow(a *engine.Actor) bool {
	confirms, deliveries := w.confirms.Load(), w.count(&w.deliveries)
	moving := a.AwaitFor(w.patience(), func() bool {
		return w.publishing.Load() == 0 || w.confirms.Load() > confirms && w.count(&w.deliveries) > deliveries
	})
	a.Sleep(w.Lease + rand.N(w.Lease))
	return moving && !w.over()
}

func (w *world) setUpset(on bool, f chaos.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.upset = on
	switch {
	case on && f == chaos.BrokerCrash:
		w.run.Record(model.Event{Op: model.OpCrash, By: brokerName, Note: noteOf(f)})
		w.died(killedWithBacklog)
	case on:
		w.tell(brokerName, "is disturbed", f)
		fallthrough
	default:
		w.unsettle()
	}
}

// passedOver reports whether a message that is still owed has been overtaken,
// on an ordered broker, by one of its key that was sent after its confirm. It
// is then lost, or will be out of order.
func (w *world) passedOver() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, sub := range w.subs {
		for n, f := range sub.fates {
			m := &w.messages[n]
			if !f.open() || f.wasDead || m.orderKey() == "" || !w.Guarantees.Has(model.Ordered) {
				continue
			}
			for i, later := range w.messages {
				if sub.fates[i].applied && later.orderKey() == m.Key && later.Topic == m.Topic && later.sentTick > m.confirmedTick {
					return true
				}
			}
		}
	}
	return false
}
