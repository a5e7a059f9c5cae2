package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

func simulators(t *testing.T, test func(*testing.T, engine.Engine)) {
	t.Helper()
	t.Run("coroutines", func(t *testing.T) { test(t, closing(t, engine.NewCoroutines())) })
	t.Run("bubble", func(t *testing.T) { test(t, closing(t, engine.NewBubble(t))) })
}

func closing(t *testing.T, e engine.Engine) engine.Engine {
	t.Cleanup(e.Close)
	return e
}

func say(r *engine.Run, who string) { r.Record(model.Event{Op: model.OpStep, By: who}) }

func said(trace *engine.Trace) string {
	var b strings.Builder
	for _, e := range trace.History {
		b.WriteString(e.By)
	}
	return b.String()
}

func never() bool { return false }

// talkers has each named actor take two steps, and say its name after each; in
// capitals if the step met a fault.
func talkers(names ...string) func(*engine.Run) {
	return func(r *engine.Run) {
		for _, name := range names {
			r.Go(name, func(a *engine.Actor) {
				for range 2 {
					if f, _ := a.Step(chaos.OpAck, chaos.SetOf(chaos.AckLost)); f == chaos.AckLost {
						say(r, strings.ToUpper(name))
					} else {
						say(r, name)
					}
				}
			})
		}
		r.Until(time.Second, never)
	}
}

func moves(t *testing.T, lines ...string) (all []chaos.Move) {
	t.Helper()
	for _, line := range lines {
		m, err := chaos.ParseMove(line)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, m)
	}
	return all
}

func TestMovesDepartFromTheDefaultRun(t *testing.T) {
	simulators(t, func(t *testing.T, e engine.Engine) {
		for want, lines := range map[string][]string{
			"aabb": nil,
			"aAbb": {"ack-lost at a ack 2"},
			"abba": {"pause at a ack 2"},
			"abAb": {"pause at a ack 2", "pause at b ack 2", "ack-lost at a ack 2"},
		} {
			plan := engine.Plan{Moves: moves(t, lines...)}
			if trace := e.Run(plan, talkers("a", "b")); said(trace) != want || !slices.Equal(trace.Moves, plan.Moves) {
				t.Errorf("%v gave %s with moves %v, want %s", lines, said(trace), trace.Moves, want)
			}
		}
	})
}

// A fairPilot lets any ready actor go next, and makes a fault now and then.
type fairPilot struct {
	seed uint64
	rng  *rand.Rand
}

func (p *fairPilot) Begin()                                     { p.rng = rand.New(rand.NewPCG(p.seed, 0)) }
func (p *fairPilot) Pause(_ engine.Step, ready func() int) bool { return p.rng.IntN(ready()) > 0 }
func (*fairPilot) Saw(engine.Step, chaos.Fault, uint32)         {}

func (p *fairPilot) Fault(at engine.Step) (chaos.Fault, uint32) {
	offer := at.Offer
	if p.rng.IntN(5) > 0 {
		return chaos.None, 0
	}
	return offer.Draw(p.rng.Uint64())
}

func TestPilotedRunsReachEveryInterleavingAndReplay(t *testing.T) {
	simulators(t, func(t *testing.T, e engine.Engine) {
		seen := map[string]bool{}
		for seed := range uint64(1500) {
			trace := e.Run(engine.Plan{Pilot: &fairPilot{seed: seed}}, talkers("a", "b", "c"))
			drawn := said(trace)
			seen[strings.ToLower(drawn)] = true
			if again := said(e.Run(engine.Plan{Moves: slices.Clone(trace.Moves)}, talkers("a", "b", "c"))); again != drawn {
				t.Fatalf("seed %d gave %s, and its moves %s", seed, drawn, again)
			}
		}
		if want := 90; len(seen) != want { // 6! / (2! 2! 2!)
			t.Errorf("reached %d interleavings, want %d", len(seen), want)
		}
	})
}

func TestWaitEndsByWakeDeadlineOrContext(t *testing.T) {
	simulators(t, func(t *testing.T, e engine.Engine) {
		trace := e.Run(engine.Plan{}, func(r *engine.Run) {
			start, wake := r.Now(), make(chan struct{}, 1)
			ctx, cancel := context.WithCancel(r.Context())
			r.Go("waiter", func(*engine.Actor) {
				for _, deadline := range []time.Time{start.Add(time.Hour), start.Add(2 * time.Minute), {}} {
					err := r.Wait(ctx, wake, deadline)
					say(r, fmt.Sprintf("%v %v; ", r.Now().Sub(start), err))
				}
			})
			r.Go("waker", func(a *engine.Actor) {
				a.Sleep(time.Minute)
				wake <- struct{}{}
				a.Sleep(2 * time.Minute)
				cancel()
			})
			r.Until(time.Hour, never)
		})
		if want := "1m0s <nil>; 2m0s <nil>; 3m0s context canceled; "; said(trace) != want {
			t.Errorf("got %q, want %q", said(trace), want)
		}
	})
}

func TestABusyLoopStopsNeitherOthersNorTheClock(t *testing.T) {
	simulators(t, func(t *testing.T, e engine.Engine) {
		trace := e.Run(engine.Plan{}, func(r *engine.Run) {
			woke := false
			r.Go("spinner", func(a *engine.Actor) {
				for { // it ignores the run's end too
					a.Step(chaos.OpYield, chaos.Faults{})
				}
			})
			r.Go("sleeper", func(a *engine.Actor) { a.Sleep(time.Second); woke = true })
			say(r, fmt.Sprint(r.Until(time.Minute, func() bool { return woke }), r.Hurried()))
		})
		if said(trace) != "true true" || trace.Err != nil || trace.Leaked {
			t.Errorf("got %q, error %v, leaked %v", said(trace), trace.Err, trace.Leaked)
		}
	})
}

func TestAPanicIsAFinding(t *testing.T) {
	simulators(t, func(t *testing.T, e engine.Engine) {
		trace := e.Run(engine.Plan{}, func(r *engine.Run) {
			r.Go("a", func(*engine.Actor) { panic("boom") })
			r.Until(time.Second, never)
		})
		if res := model.Check(trace.History); res.Verdict != model.Violated || !strings.Contains(res.Violations[0].Detail, "boom") {
			t.Errorf("got %+v", res)
		}
	})
}

func TestAMutexHeldAcrossStepsDoesNotHang(t *testing.T) {
	e := closing(t, engine.NewBubble(t))
	for _, slow := range []bool{false, true} {
		trace := e.Run(engine.Plan{Moves: moves(t, "pause at a ack 1")}, func(r *engine.Run) {
			var mu sync.Mutex
			for _, name := range []string{"a", "b"} {
				r.Go(name, func(a *engine.Actor) {
					say(r, "?")
					mu.Lock()
					defer mu.Unlock()
					if a.Step(chaos.OpAck, chaos.Faults{}); slow {
						a.Sleep(time.Millisecond)
					}
					say(r, name)
				})
			}
			r.Until(time.Second, never)
		})
		if said(trace) != "??ab" || trace.Err != nil {
			t.Errorf("slow %v: got %q, error %v", slow, said(trace), trace.Err)
		}
	}
}

// An actor that waits for a mutex is taken to be at rest, but a holder outside
// the run, such as a logger, may let it go at any moment.
func TestAnActorMayGetAMutexWhileTheSchedulerIsAtWork(t *testing.T) {
	trace := closing(t, engine.NewBubble(t)).Run(engine.Plan{}, func(r *engine.Run) {
		var mu sync.Mutex
		mu.Lock()
		start := r.Now()
		r.Go("a", func(a *engine.Actor) {
			mu.Lock()
			defer mu.Unlock()
			a.Step(chaos.OpAck, chaos.Faults{})
			say(r, r.Now().Sub(start).String())
		})
		letGo := sync.OnceFunc(func() {
			mu.Unlock()
			r.Outside(func() { time.Sleep(20 * time.Millisecond) })
		})
		r.Until(time.Second, func() bool { letGo(); return false })
	})
	if said(trace) != "0s" || trace.Err != nil {
		t.Errorf("it took its step at the virtual time %q, error %v", said(trace), trace.Err)
	}
}

func TestAMutexWhoseHolderSleepsStallsWithItsPlace(t *testing.T) {
	freed := false
	trace := closing(t, engine.NewBubble(t)).Run(engine.Plan{}, func(r *engine.Run) {
		r.OnAbandon(func() { freed = true })
		var mu sync.Mutex
		for _, name := range []string{"a", "b"} {
			r.Go(name, func(*engine.Actor) {
				mu.Lock()
				defer mu.Unlock()
				time.Sleep(time.Millisecond)
			})
		}
		r.Until(time.Second, never)
	})
	if !errors.Is(trace.Err, engine.ErrStalled) || !strings.Contains(trace.Err.Error(), "engine_test.go:") || !freed {
		t.Errorf("got error %v, freed %v", trace.Err, freed)
	}
}

func TestGoroutinesAreAdoptedInAFixedOrderAndLeaksReported(t *testing.T) {
	e := closing(t, engine.NewBubble(t))
	for range 50 {
		trace := e.Run(engine.Plan{}, func(r *engine.Run) {
			for _, key := range []string{"z", "x", "y"} {
				go func() {
					a := r.Self("app", key)
					a.Step(chaos.OpYield, chaos.Faults{})
					r.Outside(func() {})
					say(r, a.Name()+key+" ")
				}()
			}
			go func() {
				for range time.Tick(time.Second) {
					continue
				}
			}()
			r.Until(time.Second, never)
		})
		if want := "app~1x app~2y app~3z "; said(trace) != want || !trace.Leaked || trace.Err != nil {
			t.Fatalf("got %q, leaked %v, error %v; want %q", said(trace), trace.Leaked, trace.Err, want)
		}
	}
}

func TestLiveRunsCountTheFaultsThatTheyInject(t *testing.T) {
	for name, e := range map[string]engine.Engine{"virtual": engine.NewLive(t), "real": engine.NewLive(nil)} {
		plan := engine.Plan{Random: engine.Random{Faults: chaos.AllFaults, FaultRate: 1, MaxFaults: 3}}
		trace := closing(t, e).Run(plan, func(r *engine.Run) {
			var wg sync.WaitGroup
			for _, name := range []string{"a", "b"} {
				wg.Add(1)
				r.Go(name, func(a *engine.Actor) {
					defer wg.Done()
					for range 4 {
						if f, _ := a.Step(chaos.OpAck, chaos.SetOf(chaos.AckLost)); f != chaos.None {
							say(r, "!")
						}
					}
				})
			}
			wg.Wait()
		})
		if said(trace) != "!!!" || len(trace.Moves) != 3 || trace.Steps != 10 {
			t.Errorf("%s: got %q, %d moves, %d steps", name, said(trace), len(trace.Moves), trace.Steps)
		}
	}
}
