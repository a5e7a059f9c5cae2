// Package brokercheck puts a broker to work under faults, and records what it
// does. One workload serves the simulated and the live runs.
//
// Its consumers are correct: they apply a message once, however often it comes.
// So whatever the checker finds in the history is the broker's doing.
package brokercheck

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
)

// MaxAttempts is the number of failures after which a broker is asked to dead-letter.
const MaxAttempts = 3

// A System is a broker as the search sees it.
type System struct {
	// Open opens the broker of one run, and again after each crash. The prefix
	// differs between runs on a server.
	Open       func(ctx context.Context, env model.Env, prefix string, variant int) (model.Broker, error)
	Guarantees model.Guarantees
	Lease      time.Duration
	// Server is nil for a broker in this process.
	Server chaos.Server
	// Interrupt cuts a run on real time short.
	Interrupt context.Context
	NewEngine func() engine.Engine
}

// NewRunner implements [search.System].
func (s *System) NewRunner() search.Runner[Workload] {
	return &runner{system: s, engine: s.NewEngine()}
}

type runner struct {
	system  *System
	engine  engine.Engine
	checker model.Checker
	spare   atomic.Pointer[world] // the last run's, for its memory
	guard   guard
}

func (r *runner) Close() { r.engine.Close() }

func (r *runner) Run(load Workload, plan engine.Plan) search.Outcome {
	if err := load.validate(); err != nil {
		return search.Outcome{Fatal: err}
	}
	// To a broker, a consumer that is held back is a slow one.
	load.Backlog = load.Backlog && !plan.Without.Has(chaos.HandlerSlow)
	if r.system.Server != nil {
		// A run on a server is long, and must not use its faults up at once.
		plan.Random.FaultRate, plan.Random.MaxFaults, plan.Random.Varied = 0.03, 400, false
	}
	// The engine may give up on a run and start it again, from another goroutine.
	var current atomic.Pointer[world]
	trace := r.engine.Run(plan, func(run *engine.Run) {
		w := newWorld(r.spare.Swap(nil), r.system, load, run)
		if run.Serial() {
			r.guard.watch(w)
		}
		current.Store(w)
		w.conduct()
	})
	if err := r.guard.breach.Load(); err != nil {
		return search.Outcome{Fatal: *err}
	}
	return r.judge(current.Load(), trace)
}

func (r *runner) judge(w *world, trace *engine.Trace) search.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	if trace.Err == nil && !trace.Leaked {
		r.spare.Store(w)
	}
	if trace.LatePanic != nil { // closing is part of a broker's contract
		trace.History = append(trace.History, *trace.LatePanic)
	}
	r.checker.Reset()
	r.checker.Add(trace.History...)
	out := search.Outcome{Trace: trace, Result: r.checker.Result(), Situations: uint64(w.situations), Fatal: w.fatal}
	if out.Result.Verdict != model.Violated && trace.Err == nil && w.finished {
		r.linearize(w, &out)
	}
	switch {
	case out.Result.Verdict == model.Violated:
		out.Fatal = nil
		if r.system.Server != nil {
			out.Files = withFile(out.Files, "server.log", r.system.Server.Log())
			// A server that loses messages breaks other guarantees on the way, so a loss is told first.
			if i := slices.IndexFunc(out.Result.Violations, func(v model.Violation) bool { return v.Kind == model.Lost }); i > 0 {
				out.Result.Violations[0], out.Result.Violations[i] = out.Result.Violations[i], out.Result.Violations[0]
			}
		}
	case out.Fatal != nil:
	case trace.Err != nil:
		out.Fatal = trace.Err
	case w.doubt != "":
		out.Result = model.Result{Reason: w.doubt}
	case w.excused:
		out.Result = model.Result{Verdict: model.Held}
	case !w.finished:
		out.Result = model.Result{Reason: "a run did not finish"}
	case w.situations&DamageReported != 0, !w.anyOwed():
		// Nothing was left to check. The verdict on each guarantee asks for runs that did check it.
		out.Result = model.Result{Verdict: model.Held}
	}
	return out
}

func withFile(files map[string][]byte, name string, content []byte) map[string][]byte {
	if files == nil {
		files = map[string][]byte{}
	}
	if len(content) > 0 {
		files[name] = content
	}
	return files
}

func finding(kind model.Kind, id, sub, format string, args ...any) model.Event {
	return model.Event{Op: model.OpFinding, ID: id, Sub: sub, Note: &model.Note{Kind: kind, Text: fmt.Sprintf(format, args...)}}
}
