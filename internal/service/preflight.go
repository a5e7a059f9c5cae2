package service

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// preflight makes the runs without faults, and refuses a check that could not fail.
func (r *runner) preflight() error {
	if err := r.host.Open(); err != nil {
		return err
	}
	samples := []host.Input{r.spec.Input}
	if len(r.spec.Input) == 0 {
		samples = nil
		for seed := range uint64(12) {
			samples = append(samples, r.drawInput(seed<<44))
		}
		// Sweeps are for short inputs, but one item shows no race.
		slices.SortStableFunc(samples, func(a, b host.Input) int { return max(len(a)-2, 3-len(a)-1) - max(len(b)-2, 3-len(b)-1) })
	}
	whole, err := samples[0].Complete()
	if len(samples[0]) == 0 {
		err = errors.New("the generator draws only empty inputs")
	}
	if err != nil {
		return err
	}
	r.sweeps = r.cases(whole)
	if err := r.chooseStart(whole); err != nil {
		return err
	}
	if r.host.Virtual() {
		r.findHeartbeats(whole)
	}
	var judges []*judge
	for _, in := range samples {
		j, err := r.judgeOf(host.Case{Items: in})
		if err != nil {
			return err
		}
		if judges = append(judges, j); j.Broken != nil { // that is then all that is swept
			r.sweeps = r.cases(in)
			return nil
		}
	}
	first := judges[0]
	r.sound = true
	// Most bugs show on one item or two, where there are few orders to rule out.
	if len(whole) > 1 && len(first.Plain.Units) > oracle.FewUnits && !r.Scripted && r.host.Virtual() {
		for n := min(2, len(whole)/2); n > 0; n-- {
			if j, err := r.judgeOf(host.Case{Items: whole[:n]}); err == nil && j.Broken == nil {
				r.sweeps = append(r.cases(whole[:n]), r.sweeps...)
			}
		}
	}
	if err := r.vet(judges); err != nil || !r.host.Virtual() {
		return err
	}
	if err := r.vetSums(first); err != nil || r.Scripted {
		return err
	}
	if err := r.vetTimers(first); err != nil {
		return err
	}
	r.noteDropped(first)
	r.planMidnights(first)
	return nil
}

// fixedStart is when runs begin, so that the hour of the test cannot matter: a
// Wednesday morning, far from the turn of an hour.
var fixedStart = time.Date(2024, 1, 10, 10, 0, 20, 0, time.UTC)

// serial makes the plainest serial run of c, with no oracle.
func (r *runner) serial(c host.Case, s host.Setting, order host.Order) *host.Run {
	if s.Knowledge == nil {
		s.Knowledge = &host.Knowledge{Heartbeat: r.heartbeat}
	}
	order.Choose = oracle.First
	return r.host.Serial(c, s, order)
}

// chooseStart takes the fixed date, unless the service does more at the present,
// as when the input or the schema is stamped with the real time. Its run is the
// service's very first, and so the only one to show what the later ones remember.
func (r *runner) chooseStart(in host.Input) error {
	at := func(start time.Time) (w work) {
		if r.host.Virtual() {
			w = workOf(r.serial(host.Case{Items: in}, host.Setting{Start: start}, host.Order{}))
		}
		return w
	}
	r.start = fixedStart
	first, present := at(fixedStart), time.Now().Truncate(time.Second).Add(2*time.Second)
	switch now := at(present); {
	case now.acted < first.acted && now.all > 0 && at(fixedStart).acted == now.acted && at(fixedStart).acted == now.acted && r.host.Virtual():
		return errors.New("the service does less after its first run, so there is nothing to compare with; " + oracle.StateOutsideStart)
	case first.all < now.all && at(fixedStart).all < at(present).all && r.host.Virtual():
		r.start = present
		r.notes = append(r.notes, "the runs begin at the present, since the service does less on "+fixedStart.Format(time.DateOnly))
	}
	return nil
}

// work counts the units of a run that had an effect, and all that it did. A broken run did nothing.
type work struct{ acted, all int }

func workOf(run *host.Run) (w work) {
	if run.Last() == nil || run.Finding != nil {
		return w
	}
	outputs := oracle.Outputs(run)
	w.acted, w.all = outputs-len(run.Sent), 1+outputs
	for _, write := range run.Last().Writes {
		if write.Observed {
			w.all += write.Records
		}
	}
	for _, u := range run.Units {
		if u.State == queue.Done {
			w.all++
		}
	}
	return w
}

// vetSums finds a sum of the times that work took, which a repeat adds to.
func (r *runner) vetSums(j *judge) error {
	paths, err := j.Accumulating()
	if len(paths) > 0 {
		r.doubt = &unsettled{strings.Join(paths, ", ") + " adds up how long the work takes, and grows again when a message is delivered twice", []string{oracle.Ignore(paths...)}}
	}
	return err
}

// vetTimers finds work that a long timer starts once the service counts as at
// rest. Most runs would end without it, and one that a fault has delayed would
// be blamed for it.
func (r *runner) vetTimers(j *judge) error {
	run := r.serial(j.Plain.Case, j.Setting, host.Order{WaitOut: true})
	if len(run.Rests) < 2 {
		return nil
	}
	atRest, later, rules := run.Rests[0], run.Rests[1], &r.spec.Rules
	at := len(j.Plain.EffectTimes)
	d := differ(atRest.Outcome, later.Outcome, rules)
	if at >= len(run.EffectTimes) || d.OK() || j.Setting.Generated.Digest(atRest.Outcome, rules, true) == j.Setting.Generated.Digest(later.Outcome, rules, true) {
		return nil
	}
	after := run.EffectTimes[at].Round(time.Second)
	text := fmt.Sprintf("the service goes on working after %v, when it counts as at rest, and that is not checked: %s; "+
		"set Quiet above that timer, or leave its loop out of Start if it only reports, as with metrics", after, d.Lines("until then")[0])
	if r.spec.Quiet == 0 && len(d.Extra) > 0 {
		return &unsettled{text, []string{quietLine(after + time.Minute)}}
	}
	r.notes = append(r.notes, text)
	return nil
}
