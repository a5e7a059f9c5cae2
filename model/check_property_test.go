package model_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// damagedRun returns a correct run after a few random edits. Wholly random
// events would nearly always be violated, and would not test the other verdicts.
func damagedRun(r *rand.Rand, messages int, declared bool) []model.Event {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	subs := []string{"s", "t", "u", "v", "w", "x", "y", "z", "q", "r"}[:[]int{1, 1, 1, 1, 2, 2, 2, 3, 3, 10}[r.IntN(10)]]
	var h []model.Event
	topicOf := map[string]string{}
	for _, sub := range subs {
		e := model.Event{Op: model.OpSubscribe, Sub: sub, Topic: pick("a", "a", "a", "a", "a", "a", "a", "a", "b")}
		e.Terms = model.Terms{Unordered: r.IntN(6) == 0, Effects: model.Effects(r.IntN(3))}
		if declared {
			e.Terms.Declared = model.Guarantees(r.Uint32()|r.Uint32()) & model.AllGuarantees
		}
		h, topicOf[sub] = append(h, e), e.Topic
	}
	recordsEffects := r.IntN(3) > 0
	var previous model.Event
	var receipt uint64
	for n := range 1 + r.IntN(messages) {
		p := model.Event{Op: model.OpPublish, ID: "m" + strconv.Itoa(n), Topic: pick("a", "a", "a", "b"), Key: pick("k", "k", "k", "l", "")}
		if p.Key != "" && p.Key == previous.Key && p.Topic == previous.Topic && r.IntN(3) == 0 {
			p.After = previous.ID
		}
		if previous = p; r.IntN(4) == 0 {
			h = append(h, p, model.Event{Op: []model.Op{model.OpRefuse, model.OpStep}[r.IntN(2)], ID: p.ID})
		}
		if r.IntN(10) == 0 {
			p.Delay = time.Second
		}
		if h = append(h, p); r.IntN(6) > 0 {
			h = append(h, model.Event{Op: model.OpConfirm, ID: p.ID})
		}
		for _, sub := range subs {
			for done := topicOf[sub] != p.Topic; !done; {
				receipt++
				e := model.Event{ID: p.ID, Sub: sub, By: pick("w1", "w2", "w3"), Receipt: receipt, Held: declared && r.IntN(8) > 0}
				ops := [][]model.Op{{model.OpNack}, {model.OpExpire}, {model.OpCrash}, {model.OpNack, model.OpDead, model.OpRevive}}[r.IntN(4)]
				if done = r.IntN(4) > 0; done {
					ops = []model.Op{model.OpEffect, model.OpAck, model.OpAcked}
				}
				for _, e.Op = range append([]model.Op{model.OpDeliver}, ops...) {
					if e.Op != model.OpEffect || recordsEffects {
						h = append(h, e)
					}
				}
			}
		}
	}
	h = append(h, model.Event{Op: model.OpDrained})

	fixed := 0 // the plain rules want declarations and a receipt's delivery to come first
	if declared {
		fixed = len(subs)
	}
	for range r.IntN(6) {
		if len(h) == fixed {
			break
		}
		i := fixed + r.IntN(len(h)-fixed)
		e, to := h[i], fixed+r.IntN(len(h)-fixed)
		switch edit := r.IntN(12); {
		case declared && e.Op == model.OpDeliver:
			h = slices.Insert(slices.Delete(h, i, i+1), min(i, to), e)
			if edit < 6 {
				receipt++
				e.Receipt = receipt
				h = slices.Insert(h, max(i, to), e)
			}
		case edit < 2:
			h = slices.Delete(h, i, i+1)
		case edit < 4:
			h = slices.Insert(h, max(i, to), e)
		case edit == 4 && !declared:
			h[i].Op, h[i].ID = model.Op(1+r.IntN(int(model.OpDrained))), pick("m0", "m1", "m2")
		case edit == 5 && r.IntN(4) == 0 && e.ID != "":
			h = slices.Insert(h, to, model.Event{Op: model.OpFinding, ID: e.ID, Sub: e.Sub, Note: &model.Note{Kind: model.Stuck}})
		case declared:
			h = slices.Insert(slices.Delete(h, i, i+1), max(i, to), e)
		default:
			h = slices.Insert(slices.Delete(h, i, i+1), to, e)
		}
	}
	return h
}

func describeViolations(result model.Result) (found []string) {
	for _, v := range result.Violations {
		found = append(found, fmt.Sprint(v.Kind, " ", v.ID, " ", v.Sub))
	}
	slices.Sort(found)
	return found
}

func describeHistory(h []model.Event) (s string) {
	for i, e := range h {
		s += fmt.Sprintf("%3d %+v\n", i, e)
	}
	return s
}

func TestCheckerAgreesWithThePlainRules(t *testing.T) {
	base := []model.Kind{model.Lost, model.DuplicateEffect, model.OutOfOrder, model.Phantom, model.Stuck}
	for _, mode := range []struct {
		name             string
		declared, skewed bool
		kinds            []model.Kind
	}{
		{name: "plain", kinds: base},
		{name: "skewed", skewed: true, kinds: base},
		{name: "declared", declared: true, kinds: []model.Kind{model.TwoHolders, model.StaleAck, model.AckUndone, model.DuplicateMessage}},
	} {
		t.Run(mode.name, func(t *testing.T) {
			var c model.Checker // reused, so that Reset is tested too
			seen := map[any]int{}
			for seed := range uint64(*checkerCases) {
				r := rand.New(rand.NewPCG(seed, 1))
				h := damagedRun(r, 5, mode.declared)
				if mode.skewed {
					files, skew := r.Perm(len(h)), r.IntN(8)
					c.Before = func(i, j int) bool { return files[i]%2 == files[j]%2 || j-i >= skew }
				}
				c.Reset()
				cut := r.IntN(len(h) + 1)
				c.Add(h[:cut]...)
				c.Result() // asking early must change nothing
				c.Add(h[cut:]...)
				got := c.Result()
				verdict, violations := plainRules{h, c.Before}.judge()
				if got.Verdict != verdict || !slices.Equal(describeViolations(got), violations) {
					t.Fatalf("seed %d: got %v %q, want %v %q\n%s", seed, got.Verdict, describeViolations(got), verdict, violations, describeHistory(h))
				}
				seen[verdict]++
				for _, v := range got.Violations {
					seen[v.Kind]++
					if len(v.Events) == 0 || !slices.IsSorted(v.Events) || v.Events[len(v.Events)-1] >= len(h) {
						t.Fatalf("seed %d: %+v has no proof", seed, v)
					}
				}
			}
			t.Log(seen)
			for _, want := range []any{model.Held, model.Violated, model.Inconclusive} {
				if seen[want] == 0 {
					t.Errorf("no history was %v", want)
				}
			}
			for _, kind := range mode.kinds {
				if seen[kind] == 0 {
					t.Errorf("no history had a violation of kind %s", kind)
				}
			}
		})
	}
}

// Retiring may cost a verdict, but must never change one.
func TestRetiringNeverChangesAVerdict(t *testing.T) {
	model.RetireFrom(t, 2)
	retiring := model.Checker{Retire: true}
	retired, agreed := 0, map[model.Verdict]int{}
	for seed := range uint64(3 * *checkerCases) {
		h := damagedRun(rand.New(rand.NewPCG(seed, 2)), 14, false)
		var whole model.Checker
		whole.Add(h...)
		retiring.Reset()
		retiring.Add(h...)
		want, wantSummary := whole.Summarize()
		got, gotSummary := retiring.Summarize()
		for _, s := range []model.Summary{wantSummary, gotSummary} {
			for i := range s.Subscriptions { // once retired, any delivery is a repeat and a dead goes uncounted
				counts := &s.Subscriptions[i].Counts
				counts.Delivered, counts.Redelivered, counts.Dead = counts.Delivered+counts.Redelivered, 0, 0
			}
		}
		retired += whole.Kept() - retiring.Kept()
		if got.Verdict == model.Inconclusive && got.Reason != want.Reason {
			continue
		}
		if got.Verdict != want.Verdict || got.Verdict == model.Held && !reflect.DeepEqual(gotSummary, wantSummary) {
			t.Fatalf("seed %d:\ngot  %+v %+v\nwant %+v %+v\n%s", seed, got, gotSummary, want, wantSummary, describeHistory(h))
		}
		agreed[got.Verdict]++
	}
	if retired < *checkerCases || agreed[model.Held] < *checkerCases/4 || agreed[model.Violated] < *checkerCases/4 {
		t.Errorf("too little was tested: %d messages retired, verdicts %v", retired, agreed)
	}
}

var checkerCases = flag.Int("histories", 800, "random histories for each property of the checker")
