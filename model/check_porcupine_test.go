package model_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ackward-dev/ackward/model"
)

type fifoCall struct {
	enqueue bool
	id      string
}

// fifo is a plain queue. A dequeue names the message that it returned.
var fifo = porcupine.Model{
	Init: func() any { return []string(nil) },
	Step: func(state, input, _ any) (bool, any) {
		queue, call := state.([]string), input.(fifoCall)
		switch {
		case call.enqueue:
			return true, append(slices.Clip(queue), call.id)
		case len(queue) > 0 && queue[0] == call.id:
			return true, queue[1:]
		default:
			return false, queue
		}
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]string), b.([]string)) },
}

// fifoCalls reads a history of one key as calls to a queue: a publish lasts until
// its confirm, and an effect is an instant.
func fifoCalls(h []model.Event) (calls []porcupine.Operation) {
	started := map[string]int{}
	for i, e := range h {
		switch e.Op {
		case model.OpPublish:
			started[e.ID] = i
		case model.OpConfirm:
			calls = append(calls, porcupine.Operation{Input: fifoCall{true, e.ID}, Call: int64(started[e.ID]), Return: int64(i)})
		case model.OpEffect:
			calls = append(calls, porcupine.Operation{Input: fifoCall{false, e.ID}, Call: int64(i), Return: int64(i)})
		}
	}
	return calls
}

// With overlapping publishes, every message taking effect after its publish
// began, and one key, the two judge the same property.
func TestCheckerAgreesWithPorcupine(t *testing.T) {
	verdicts := map[model.Verdict]int{}
	for seed := range uint64(*checkerCases) {
		r := rand.New(rand.NewPCG(seed, 3))
		h := []model.Event{{Op: model.OpSubscribe, Topic: "t", Sub: "s"}}
		var due []model.Event
		for n, messages := 0, 2+r.IntN(5); n < messages || len(due) > 0; {
			if n < messages && (len(due) == 0 || r.IntN(3) == 0) {
				id := strconv.Itoa(n)
				n++
				h = append(h, model.Event{Op: model.OpPublish, Topic: "t", Key: "k", ID: id})
				due = append(due, model.Event{Op: model.OpConfirm, ID: id}, model.Event{Op: model.OpEffect, ID: id, Sub: "s"})
				if r.IntN(30) == 0 {
					due = append(due, model.Event{Op: model.OpEffect, ID: []string{id, "stray"}[r.IntN(2)], Sub: "s"})
				}
				continue
			}
			i := r.IntN(len(due))
			h = append(h, due[i])
			due = slices.Delete(due, i, i+1)
		}
		got := model.Check(append(h, model.Event{Op: model.OpDrained}))
		if linearizable := porcupine.CheckOperations(fifo, fifoCalls(h)); linearizable != (got.Verdict == model.Held) {
			t.Fatalf("seed %d: porcupine says %v, the checker %+v\n%s", seed, linearizable, got, describeHistory(h))
		}
		verdicts[got.Verdict]++
	}
	if least := *checkerCases / 10; verdicts[model.Held] < least || verdicts[model.Violated] < least {
		t.Errorf("the histories are one-sided: %v", verdicts)
	}
}

// BenchmarkAgainstPorcupine judges 100,000 operations on one queue with both.
func BenchmarkAgainstPorcupine(b *testing.B) {
	h := steadyRun(50_000, 1, 16, model.Terms{})
	calls := fifoCalls(h)
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		if model.Check(h).Verdict != model.Held {
			b.Fatal("the checker rejects a correct history")
		}
		ours += time.Since(start)
		start = time.Now()
		if !porcupine.CheckOperations(fifo, calls) {
			b.Fatal("porcupine rejects a correct history")
		}
		theirs += time.Since(start)
	}
	b.ReportMetric(ours.Seconds()*1000/float64(b.N), "checker-ms")
	b.ReportMetric(theirs.Seconds()*1000/float64(b.N), "porcupine-ms")
	b.ReportMetric(float64(theirs)/float64(ours), "times-faster")
}
