package host

import (
	"errors"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// simulated is the transport of a service that uses the world's queue.
type simulated struct{ *world }

func (simulated) open() error               { return nil }
func (simulated) close([]*Instance)         {}
func (simulated) address() (string, string) { return "", "" }
func (simulated) faults() chaos.Faults      { return chaos.Faults{} }
func (simulated) strike(chaos.Fault)        {}

func (w simulated) check(topic string) error {
	if w.queue.Serves(topic) {
		return nil
	}
	var topics []string
	for _, s := range w.queue.Subscriptions {
		topics = append(topics, s.Topic)
	}
	return errors.New(listing(topics, "Start subscribes to ", "call env.Subscribe in Start"))
}

func (w simulated) crash(in *Instance) {
	if in.kill(true) {
		w.launch(in.part)
	}
}

func (w simulated) send(items []int) {
	publish := func(i int, by string, note model.Note) {
		m := w.Items[i].Message
		w.mu.Lock()
		defer w.mu.Unlock()
		e := w.published(m, m.ID, 0, note)
		e.By = by
		w.run.Record(e)
		w.store(m, m.ID, i+1, 0, nil)
	}
	if w.serial != nil || len(items) == 0 {
		for _, i := range items {
			publish(i, "publisher", model.Note{})
		}
		return
	}
	w.run.Go(w.name("publisher", false), func(a *engine.Actor) {
		for n, i := range items {
			publish(i, a.Name(), model.Note{Fault: w.holdBack(a, n > 0 && w.Paced)})
		}
	})
}

func (w simulated) serve(u *Unit) bool {
	w.mu.Lock()
	w.queue.Dispatch(u.Sub)
	w.mu.Unlock()
	return w.serial.await(u)
}

// inHand prefers a unit that is held, and has not yet reached a handler.
func (w simulated) inHand(_ *Instance, sub *queue.Subscription, m model.Message) (found *Unit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range sub.Entries {
		if e.ID == m.ID && (found == nil || e.State == queue.Held && (found.State != queue.Held || found.reached)) {
			found = unitOf(e)
		}
	}
	return found
}

func (w simulated) drain(settled func() bool) (done, patient bool) {
	if !w.run.Virtual() { // time is dear
		if w.rest(w.quiet/10, nil); settled() {
			return true, false
		}
	}
	w.rest(w.quiet, nil)
	w.run.Calm()
	return settled(), false
}
