package brokercheck

import (
	"bytes"
	"testing"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// The effects of these calls would be in order either way, so only the
// specification can tell that the second message came too soon.
func TestPorcupineCatchesADeliveryAheadOfItsTurn(t *testing.T) {
	type step struct {
		op      model.Op
		message int
	}
	published := []step{{model.OpPublish, 0}, {model.OpPublish, 1}, {model.OpDeliver, 0}}
	for legal, rest := range map[bool][]step{
		true:  {{model.OpAck, 0}, {model.OpDeliver, 1}},
		false: {{model.OpDeliver, 1}, {model.OpAck, 0}},
	} {
		system := &System{Guarantees: model.Ordered | model.AcksStick}
		w := newWorld(nil, system, Workload{Messages: 2, Publishers: 1, Subscriptions: 1, Keys: 1}, new(engine.Run))
		for _, s := range append(published[:3:3], rest...) {
			w.calls = append(w.calls, call{0, s.message, s.op, w.nextTick(), w.nextTick(), model.Done})
		}
		out := search.Outcome{Trace: &engine.Trace{}}
		new(runner).linearize(w, &out)
		if legal && (out.Situations != uint64(Linearized) || out.Result.Verdict == model.Violated) {
			t.Errorf("the legal calls gave %+v", out)
		}
		if !legal && (out.Result.Verdict != model.Violated || !bytes.Contains(out.Files[search.LinearizationFile], []byte("evt-2"))) {
			t.Errorf("the illegal calls gave %+v", out.Result)
		}
	}
}

// Twelve publishes that all overlap have 479 million orders.
func TestPorcupineIsSparedPublishesWithTooManyOrders(t *testing.T) {
	for _, together := range []bool{false, true} {
		system := &System{Guarantees: model.Ordered | model.AcksStick}
		w := newWorld(nil, system, Workload{Messages: 12, Publishers: 3, Subscriptions: 1, Keys: 1}, new(engine.Run))
		for n := range w.messages {
			began := w.nextTick()
			if together {
				began = 0
			}
			w.calls = append(w.calls, call{-1, n, model.OpPublish, began, w.nextTick(), model.Done})
		}
		if spared := len(w.lanes()) == 0; spared != together {
			t.Errorf("together %v: spared %v", together, spared)
		}
	}
}
