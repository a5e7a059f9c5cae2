package brokercheck

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// Porcupine gets only what it can surely finish; the checker has judged the rest.
const (
	maxCalls     = 48
	maxOpenCalls = 6
	maxOrders    = 256
	maxPatience  = time.Minute
)

// A call is one message's share of a call to the broker, between two ticks.
type call struct {
	// sub is -1 for a publish, which is a call on every subscription.
	sub, message int
	op           model.Op
	began, ended int64
	outcome      model.Outcome
}

// called notes a call that has just returned. The caller holds the lock.
func (w *world) called(sub int, op model.Op, message int, began int64, outcome model.Outcome) {
	if w.run.Live() && outcome != model.Refused {
		w.calls = append(w.calls, call{sub, message, op, began, w.nextTick(), outcome})
	}
}

// A lane is one key of one subscription, or one message that has no key.
type lane struct {
	sub  int
	name string
}

// linearize checks the short lanes of a live run against the specification.
// That has no crashes and no dead letters, and an ack in it is final.
func (r *runner) linearize(w *world, out *search.Outcome) {
	if len(w.calls) == 0 || w.restarts > 0 || !w.Guarantees.Has(model.AcksStick) {
		return
	}
	spec := model.Spec(w.Guarantees)
	lanes := w.lanes()
	for _, l := range slices.SortedFunc(maps.Keys(lanes), func(a, b lane) int { return cmp.Or(a.sub-b.sub, cmp.Compare(a.name, b.name)) }) {
		verdict, info := porcupine.CheckOperationsVerbose(spec, lanes[l], maxPatience)
		switch verdict {
		case porcupine.Ok:
			out.Situations |= uint64(Linearized)
		case porcupine.Unknown:
			w.doubt = fmt.Sprintf("porcupine found no answer for %s in %s", l.name, subNames[l.sub])
		case porcupine.Illegal:
			e := finding(model.NotLinearizable, "", subNames[l.sub], "no order of the calls on %s in %s is that of a queue", l.name, subNames[l.sub])
			out.History = append(out.History, e)
			r.checker.Add(e)
			out.Result = r.checker.Result()
			var page bytes.Buffer
			if porcupine.Visualize(spec, info, &page) == nil {
				out.Files = withFile(out.Files, search.LinearizationFile, page.Bytes())
			}
			return
		}
	}
}

func (w *world) lanes() map[lane][]porcupine.Operation {
	lanes, open, unfit := map[lane][]porcupine.Operation{}, map[lane]int{}, map[lane]bool{}
	for _, c := range w.calls {
		m := &w.messages[c.message]
		for i := range w.subs {
			sub := &w.subs[i]
			if c.sub != i && (c.sub >= 0 || sub.topic != m.Topic) {
				continue
			}
			l := lane{i, cmp.Or(m.orderKey(), m.ID)}
			op := porcupine.Operation{Input: model.Call{Op: c.op, ID: m.ID}, Call: c.began, Return: c.ended}
			// A broker may drop a repeat without promising to, and a repeated ack cannot be told from the next copy's.
			if c.outcome == model.Unknown || c.op != model.OpDeliver && m.copies > 1 && !w.Guarantees.Has(model.Dedup) {
				op.Return = w.tick + 1
				open[l]++
			}
			lanes[l] = append(lanes[l], op)
			unfit[l] = unfit[l] || sub.since > m.sentTick || w.mayHaveDied(sub, c.message) || len(lanes[l]) > maxCalls || open[l] > maxOpenCalls
		}
	}
	maps.DeleteFunc(lanes, func(l lane, ops []porcupine.Operation) bool {
		return unfit[l] || w.Guarantees.Has(model.Ordered) && hasManyOrders(ops)
	})
	return lanes
}

// hasManyOrders reports whether the publishes among ops may have been stored in
// more than maxOrders orders. Porcupine learns which it was only from the
// deliveries, and until then each is a state of its own.
func hasManyOrders(ops []porcupine.Operation) bool {
	publishes := slices.DeleteFunc(slices.Clone(ops), func(op porcupine.Operation) bool { return op.Input.(model.Call).Op != model.OpPublish })
	slices.SortStableFunc(publishes, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
	orders := 1
	for i, p := range publishes {
		// It goes after all that returned before it began, and anywhere among the rest.
		first := slices.IndexFunc(publishes, func(q porcupine.Operation) bool { return q.Return >= p.Call })
		if orders *= 1 + i - first; orders > maxOrders {
			return true
		}
	}
	return false
}

// mayHaveDied allows for a message that was dead-lettered after it took
// effect, which nobody went looking for.
func (w *world) mayHaveDied(sub *subState, n int) bool {
	return sub.fates[n].wasDead || w.Guarantees.Has(model.DeadLetters) && sub.fates[n].deliveries+w.upsets >= MaxAttempts
}
