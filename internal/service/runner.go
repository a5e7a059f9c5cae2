package service

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service/diagnose"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// maxJudges bounds the references that are kept for generated inputs.
const maxJudges = 256

// A runner runs and judges one schedule at a time, on resources of its own.
type runner struct {
	*System
	host   *host.Host
	engine host.Engine
	judges map[string]*judge
	// realRuns counts those on real time, and vainParts the searches of a smaller input that found nothing.
	realRuns, vainParts int
}

// A judge is the oracle of one case, with the host on which its runs are made.
type judge struct {
	*oracle.Oracle
	host *host.Host
	eve  bool
}

func newRunner(s *System, h *host.Host) *runner {
	return &runner{System: s, host: h, judges: map[string]*judge{}}
}

// Close hands the runner back to its system.
func (r *runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, r)
}

// judgeOf returns the judge of a case, with its first reference.
func (r *runner) judgeOf(c host.Case) (*judge, error) {
	c.Retries = false // the serial runs are the same
	key, err := json.Marshal(c)
	if j := r.judges[string(key)]; j != nil || err != nil {
		return j, err
	}
	j := &judge{host: r.host, eve: c.Eve.IsSet()}
	j.Oracle, err = oracle.New(j.host, c, r.start, r.heartbeat)
	// The user's invariants may count on the whole input.
	if err == nil && j.Broken != nil && j.Broken.Cause == finding.InvariantBroken && r.spec.Generate == nil && len(c.Items) < len(r.spec.Input) {
		spec := r.spec
		spec.Always, spec.Finally = nil, nil
		j.host = r.host.With(&spec)
		j.Oracle, err = oracle.New(j.host, c, r.start, r.heartbeat)
	}
	if err != nil {
		return nil, err
	}
	if len(r.judges) >= maxJudges {
		clear(r.judges)
	}
	r.judges[string(key)] = j
	return j, nil
}

// Run implements [search.Runner].
func (r *runner) Run(c host.Case, plan engine.Plan) search.Outcome {
	r.host.SetContext(plan.Context)
	out, err := r.run(c, plan)
	switch u, _ := errors.AsType[*unsettled](err); {
	case c.Eve.IsSet() && (err != nil || causeOf(out) != finding.RepeatedPastMidnight):
		// Much may rightly depend on the date, so these runs report only work that is done twice.
		return search.Outcome{Trace: cmp.Or(out.Trace, &engine.Trace{}), Result: model.Result{Verdict: model.Held}}
	case u != nil:
		return search.Outcome{Fatal: plainError{err}, Declare: u.declare}
	case err != nil:
		return search.Outcome{Fatal: plainError{err}}
	case r.doubt != nil && out.Result.Verdict == model.Held:
		return inDoubt(out.Trace, r.doubt.reason, r.doubt.declare)
	}
	return out
}

// A plainError is safe for a terminal, whatever the service's own errors say.
type plainError struct{ error }

func (e plainError) Error() string { return story.Escape(e.error.Error()) }
func (e plainError) Unwrap() error { return e.error }

func (r *runner) run(c host.Case, plan engine.Plan) (_ search.Outcome, err error) {
	if r.err != nil {
		return search.Outcome{}, r.err
	}
	c.Items, err = c.Items.Complete()
	if err = cmp.Or(err, r.host.Open()); err != nil {
		return search.Outcome{}, err
	}
	j, err := r.judgeOf(c)
	switch {
	case err != nil:
		return search.Outcome{}, err
	case j.Broken != nil && r.sound && r.spec.Generate == nil && len(c.Items) < len(r.spec.Input):
		// An item may rightly wait for one that this part lacks.
		return verdict(&engine.Trace{}, nil), nil
	case j.Broken != nil:
		return j.runBroken(c), nil
	case r.engine == host.RealTime:
		r.realRuns++
		plan.Random = aim(plan.Random, r.realRuns)
	}
	run, err := j.host.Play(r.engine, c, j.Setting, plan, j.Enough)
	switch {
	case err != nil:
		return search.Outcome{}, err
	case run.Mistake != nil:
		return search.Outcome{}, run.Mistake
	case run.Finding != nil:
		return verdict(run.Trace, &wrong{Finding: run.Finding}), nil
	case errors.Is(run.Trace.Err, engine.ErrRunaway):
		return verdict(run.Trace, &wrong{Finding: finding.New(finding.NeverRests, "the service never comes to rest\nit goes on making calls without ever waiting")}), nil
	case errors.Is(run.Trace.Err, engine.ErrTestFailed) || errors.Is(run.Trace.Err, engine.ErrRuntime):
		return search.Outcome{}, run.Trace.Err
	case run.Trace.Err != nil:
		return verdict(run.Trace, nil), nil
	}
	return r.judge(j, run, plan)
}

// judge gives the verdict on a run that has come to rest.
func (r *runner) judge(j *judge, run *host.Run, plan engine.Plan) (search.Outcome, error) {
	replays := r.engine == host.Simulated
	v, err := j.Judge(run, plan, replays, replays)
	if err == nil && v.TooManyOrders && replays {
		if out, ok := r.failsInPart(run, plan); ok {
			return out, nil
		}
		v, err = j.Judge(run, plan, replays, false)
	}
	switch {
	case err != nil:
		return search.Outcome{}, err
	case v.Doubt != "":
		return inDoubt(run.Trace, v.Doubt, v.Declare), nil
	case v.Diff != nil:
		if f := diagnose.Of(run, v); f != nil {
			return verdict(run.Trace, &wrong{f, run, v}), nil
		}
	case v.Snapshot.Overdue != nil:
		u := v.Snapshot.Overdue
		f := u.Finding(finding.NeedsOperator, "%s is dead-lettered, and fails again when it is sent back after the faults\nit gets through only if an operator waits for longer than Quiet", u)
		if u.LastErr != nil {
			f.Text += "\nits last error: " + u.LastErr.Error()
		}
		return verdict(run.Trace, &wrong{f, run, v}), nil
	}
	return verdict(run.Trace, nil), nil
}

// runBroken stands for every run of a case on which the service breaks without faults.
func (j *judge) runBroken(c host.Case) search.Outcome {
	run := j.host.Serial(c, j.Setting, host.Order{Choose: oracle.First, Narrate: true})
	f := *cmp.Or(run.Finding, j.Broken)
	f.Text += "\nthis needs no fault"
	return verdict(run.Trace, &wrong{Finding: &f})
}

// wrong is the [search.Outcome.Cause] of a violation. The run and the verdict are there if a comparison has shown it.
type wrong struct {
	*finding.Finding
	run     *host.Run
	verdict oracle.Verdict
}

func causeOf(out search.Outcome) finding.Cause {
	if w, ok := out.Cause.(*wrong); ok {
		return w.Cause
	}
	return finding.Mismatch
}

// verdict writes w, if there is one, into the history, and judges that.
func verdict(trace *engine.Trace, w *wrong) search.Outcome {
	out := search.Outcome{Trace: trace, Result: model.Result{Verdict: model.Held}}
	if w != nil {
		trace.History, out.Cause = append(trace.History, w.Event()), w
	}
	if w != nil || trace.Err != nil {
		if out.Result = model.Check(trace.History); out.Result.Verdict != model.Violated {
			out.Result = model.Result{Reason: fmt.Sprint(trace.Err)}
		}
	}
	return out
}

func inDoubt(trace *engine.Trace, reason string, declare []string) search.Outcome {
	return search.Outcome{Trace: trace, Result: model.Result{Reason: story.Escape(reason)}, Declare: declare}
}

// Retell implements [search.Reteller].
func (*System) Retell(st *story.Story, f *search.Failure[host.Case]) {
	v, cause := f.Result.Violations[0], causeOf(f.Outcome)
	st.Remedy = cause.Advice()
	if f.Replays { // its input has been shrunk, so every message has a part in it
		v.ID = ""
		st.Steps = story.Tell(f.History, v).Steps
	}
	st.Steps = diagnose.Trim(st.Steps, f.History, cause)
}

// A run on real time is dear, so each takes its faults from one group, in turn.
var faultGroups = []chaos.Faults{
	chaos.SetOf(chaos.Crash),
	chaos.SetOf(chaos.ConnectionBroken, chaos.TxConflict, chaos.CallFailed, chaos.HTTPUnavailable, chaos.HandlerError, chaos.PublishLost),
	host.NetworkFaults.With(chaos.CommitReplyLost, chaos.CallReplyLost, chaos.ConfirmLost, chaos.AckLost),
	chaos.SetOf(chaos.GracefulStop, chaos.Outage),
	chaos.SetOf(chaos.Stall, chaos.Crash),
	chaos.AllFaults,
}

// aim makes the n'th run on real time, from 1, likely to meet a few faults.
func aim(random engine.Random, n int) engine.Random {
	random.Faults = random.Faults.Intersect(faultGroups[(n-1)%len(faultGroups)])
	random.FaultRate, random.MaxFaults = 0.4, 3
	return random
}
