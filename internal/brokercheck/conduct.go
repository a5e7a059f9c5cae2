package brokercheck

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

const (
	operatorName = "operator"
	// faultPatience is how many leases without progress end the faults.
	faultPatience = 4
	// maxEchoes is how many times in a row settled messages may come back in the calm.
	maxEchoes = 12
)

// patience is how long the calm may go without progress. Virtual time is
// nearly free, so it allows for long back-offs; real time allows for a slow machine.
func (w *world) patience() time.Duration {
	if w.run.Virtual() {
		return 120 * w.Lease
	}
	if w.Server != nil {
		return max(20*w.Lease, 45*time.Second) // a stock Kafka takes many seconds to rebalance
	}
	return max(20*w.Lease, 15*time.Second)
}

// conduct is the body of a run.
func (w *world) conduct() {
	if w.Server != nil {
		w.prefix = "ackward_" + strings.ToLower(rand.Text()[:10]) + "_"
	}
	w.publishing.Store(int32(w.load.Publishers))
	w.run.Go(brokerName, w.supervise)
	for sub := range w.subs {
		for range w.load.Consumers {
			w.join(sub)
		}
	}
	for n := range w.load.Publishers {
		w.run.Go(names().publishers[n], func(a *engine.Actor) { w.publish(a, n) })
	}
	w.run.Go(operatorName, w.operate)

	ended := w.run.Until(16*w.patience(), func() bool { return w.done.Load() || w.Interrupt.Err() != nil })
	if !ended && w.run.Err() == nil {
		w.jammed("a call to the broker does not succeed")
	}
}

// operate is the actor that leads a run through faults, calm and verdict.
func (w *world) operate(a *engine.Actor) {
	defer w.done.Store(true)
	if w.piling.Load() {
		w.pileUp(a)
	}
	if w.Server != nil {
		w.disturb(a)
	} else if w.drain(a, faultPatience*w.Lease) {
		// What was acked or sent back must survive a crash too.
		f, arg := a.Step(chaos.OpServer, w.crashOffer())
		w.maybeCrash(f, arg)
	}
	w.run.Calm()

	for echoes := 0; !w.over(); echoes++ {
		if !w.drain(a, w.patience()) {
			if w.Server == nil || !w.passedOver() {
				w.diagnose(a)
			}
			break
		}
		// Whatever was wrongly kept comes back within a lease.
		before := w.count(&w.deliveries)
		if a.Sleep(w.pastLease() + w.Lease/2); w.count(&w.deliveries) == before && w.settledAll() {
			break
		}
		if echoes == maxEchoes {
			w.jammed("messages keep coming back though they are acked")
			break
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.doubt == "" && !w.excused && !w.over() && !w.done.Load() {
		w.finished = true
		w.run.Record(model.Event{Op: model.OpDrained})
	}
}

// pileUp waits for the backlog, and offers to crash the broker on it. The wait
// is bounded, since a broker that is full takes no more until consumers make room.
func (w *world) pileUp(a *engine.Actor) {
	defer w.piling.Store(false)
	w.tell(a.Name(), "holds the consumers back while messages pile up", chaos.None)
	// What a recovery spoils, only the next one shows.
	for range 2 {
		a.AwaitFor(w.patience(), w.isUp)
		a.AwaitFor(2*w.Lease, func() bool { return w.publishing.Load() == 0 && w.isUp() })
		offer := w.crashOffer()
		a.Hint(engine.Hint{Ripe: offer.Intersect(chaos.SetOf(chaos.BrokerCrash, chaos.PowerLoss))})
		if !w.maybeCrash(a.Step(chaos.OpServer, offer)) {
			return
		}
	}
}

func (w *world) count(n *int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return *n
}

func (w *world) settledAll() bool {
	return w.publishing.Load() == 0 && w.unsettled.Load() == 0 && w.busy.Load() == 0 &&
		int(w.subscribed.Load()) == len(w.subs) && w.life.Load() != nil
}

// drain waits, with no traffic of its own, until every message has taken
// effect, and sends dead letters back on the way. It reports false if nothing
// has moved for as long as patience.
func (w *world) drain(a *engine.Actor, patience time.Duration) bool {
	// Reading dead letters is a call too, and may wake a broker that has dozed
	// off, so it is put off until the broker has had time to act by itself.
	wait, idle, last := w.pastLease(), time.Duration(0), w.count(&w.progress)
	for settled := w.settledAll; !w.over(); {
		if !a.AwaitFor(wait, settled) {
			switch idle += wait; {
			case !w.mayHideDead():
			case !w.load.Unattended:
				w.inspectAll(a)
			case idle >= w.patience()/2 && w.count(&w.progress) == last:
				w.inspectLate(a)
			}
		}
		if now := w.count(&w.progress); now != last {
			last, wait, idle = now, w.pastLease(), 0
		} else if w.run.Virtual() {
			wait *= 2
		}
		// A dead letter may hold the room that a publisher waits for.
		if w.settledAll() || idle > 0 {
			revived := false
			for i := range w.subs {
				revived = w.revive(a, &w.subs[i]) || revived
			}
			if !revived && w.settledAll() {
				return true
			}
		}
		// On real time the wait is long, and pointless once a message has been passed over.
		if idle >= patience || w.Server != nil && idle >= 2*faultPatience*w.Lease && w.passedOver() {
			break
		}
	}
	return false
}

// jammed reports a broker that makes no progress. On real time the machine
// could be to blame, so there it is only a doubt.
func (w *world) jammed(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over() || w.done.Load() {
		return
	}
	if w.lastErr != nil {
		what += fmt.Sprintf("\nthe last error was: %s%v", w.lastCall, w.lastErr)
	}
	if w.run.Virtual() {
		w.run.Record(finding(model.Stuck, "", "", "%s", what))
	}
	w.doubt = strings.ReplaceAll(what, "\n", "; ")
}
