package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// differ compares two outcomes as they stand.
func differ(before, after outcome.Outcome, rules *outcome.Rules) *outcome.Diff {
	p, _ := outcome.Learn(before, nil, rules) // the oracle has reported a decoder that fails
	return p.Compare(after)
}

// vet looks in the runs without faults for signs that nothing is being tested.
func (r *runner) vet(judges []*judge) error {
	if err := r.vetHandlers(judges); err != nil {
		return err
	}
	if err := r.vetObservations(judges); err != nil {
		return err
	}
	r.noteBlindSpots(judges)
	return nil
}

func (r *runner) vetHandlers(judges []*judge) error {
	name := func(sub string) string { return fmt.Sprintf("message of subscription %q", sub) }
	succeeded, failure := map[string]bool{}, map[string]*host.Unit{}
	for _, j := range judges {
		for _, u := range j.Plain.Units {
			handler := name(u.SubName())
			if u.IsRequest() {
				handler = fmt.Sprintf("request for %q", u.Topic)
			}
			if succeeded[handler] = succeeded[handler] || u.State == queue.Done; u.State == queue.Failed && failure[handler] == nil {
				failure[handler] = u
			}
		}
	}
	for _, handler := range slices.Sorted(maps.Keys(failure)) {
		u, cause := failure[handler], ""
		if u.LastErr != nil {
			cause = ": " + u.LastErr.Error()
		}
		if u.Panicked {
			cause += r.spec.Parts[0].NilHint()
		}
		if !succeeded[handler] {
			return fmt.Errorf("every %s fails though nothing was made to fail%s", handler, cause)
		}
		r.notes = append(r.notes, fmt.Sprintf("%s fails even without faults%s", u, cause))
	}
	for _, sub := range judges[0].Plain.Subscriptions {
		if sub.Topic == "" {
			return fmt.Errorf("env.Track names subscription %q, which nothing joins", sub.Name)
		}
		if _, used := succeeded[name(sub.Name)]; !used {
			r.notes = append(r.notes, fmt.Sprintf("subscription %q was not tested without faults: no message reached its topic %q", sub.Name, sub.Topic))
		}
	}
	return nil
}

func (r *runner) vetObservations(judges []*judge) error {
	first := judges[0].Plain
	var change string
	var counted bool
	for _, j := range judges {
		d := r.changeBy(j.Plain.Run)
		if change != "" && !counted || d == nil {
			continue
		}
		changes, only := d.Changes()
		change, counted = d.Lines("at first")[0], only && r.host.Virtual() && !slices.ContainsFunc(changes, func(c outcome.Change) bool {
			return !j.Setting.Generated[c.Path] || !j.Counts(c.Path)
		})
	}
	switch {
	case r.spec.InvariantsOnly:
	case len(first.Writes) > 0 && !slices.ContainsFunc(r.spec.Parts, func(p host.Part) bool { return len(p.Observe) > 0 }):
		hint := "name the records that matter with props.Records"
		if tables := r.host.Tables(0); len(tables) > 0 {
			hint = "name the tables that matter with props.Tables; the schema has " + strings.Join(tables, ", ")
		}
		return fmt.Errorf("the service writes to its database, and Observe is empty: %s", hint)
	case r.spec.Always != nil || r.spec.Finally != nil:
	case change == "" && !slices.ContainsFunc(judges, r.changesByChance):
		return fmt.Errorf("the input changes nothing that is observed, publishes nothing and calls nobody, so no run could fail; %s", whyUnchanged(first))
	case counted:
		return fmt.Errorf("all that the input changes grows from run to run, and would be left out as generated, so no run could fail: %s; does the service keep state in a variable outside Start?", change)
	}
	return nil
}

// changeBy returns what a serial run has changed, or nil if that is nothing but dead letters.
func (r *runner) changeBy(run *host.Run) *outcome.Diff {
	d := differ(run.Initial.Outcome, run.Last().Outcome, &r.spec.Rules)
	if len(d.Missing) == 0 && !slices.ContainsFunc(d.Extra, func(r *outcome.Record) bool { return r.Kind != outcome.DeadLetter }) {
		return nil
	}
	return d
}

// chances is how many runs a service gets to show an effect that it has at random.
const chances = 100

func (r *runner) changesByChance(j *judge) bool {
	for n := 0; n < chances && r.host.Virtual(); n++ {
		if run := j.Again(); run != nil && r.changeBy(run) != nil {
			return true
		}
	}
	return false
}

func whyUnchanged(r *oracle.Reference) string {
	if len(r.Writes) > 0 {
		return "the service's last write was " + r.LastEffect
	}
	if at := slices.IndexFunc(r.Units, func(u *host.Unit) bool { return u.LastLook != "" }); at >= 0 {
		return "no changed row is committed after " + r.Units[at].LastLook
	}
	return "does the service use env.DB, env.HTTP and env.Broker?"
}

// noteBlindSpots lists what the serial runs did that the check takes on trust, and the declarations that they never used.
func (r *runner) noteBlindSpots(judges []*judge) {
	first := judges[0]
	if first.TimingMatters != "" {
		r.notes = append(r.notes, "the outcome depends on when background work runs, and either is taken as right: "+first.TimingMatters)
	}
	unobserved, trusted, versioned, uncalled, unmet := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, w := range first.Plain.Writes {
		for _, name := range w.Names {
			for part := range r.spec.Parts {
				if !w.Observed && !strings.HasPrefix(name, "ackward_") && slices.Contains(r.host.Tables(part), name) {
					unobserved[name] = true
				}
			}
		}
	}
	for _, s := range first.Plain.Sent {
		if s.Effect.Key != "" && !s.Effect.Repeatable && s.Effect.TrustKey == "" {
			trusted[s.Record.Name] = true
		}
		if s.Effect.Versioned || first.Setting.Versioned[s.Record.Name] {
			versioned[s.Record.Name] = true
		}
	}
	for _, name := range r.Receivers {
		called := func(receiver string) bool { return receiver == name || strings.HasPrefix(receiver, name+":") }
		if !slices.ContainsFunc(judges, func(j *judge) bool { return slices.ContainsFunc(j.Plain.Receivers, called) }) {
			uncalled[name] = true
		}
	}
	for _, name := range r.spec.MayFail {
		if !slices.ContainsFunc(judges, func(j *judge) bool { return slices.Contains(j.Plain.MayFailSteps, name) }) {
			unmet[name] = true
		}
	}
	r.notes = note(r.notes, "written but not observed: ", unobserved)
	r.notes = note(r.notes, "trusted to honour idempotency keys: ", trusted)
	r.notes = note(r.notes, "trusted to refuse a stale version: ", versioned)
	r.notes = note(r.notes, "in Receivers, but not called without faults: ", uncalled)
	r.notes = note(r.notes, "in MayFail, but not called without faults: ", unmet)
}

// reach ranks what u did: nothing, only what nobody observes, or more.
func reach(u *host.Unit) int {
	switch {
	case u.Shown.Count > 0:
		return 2
	case u.Acted():
		return 1
	}
	return 0
}

// maxSuspects bounds the runs that noteDropped makes.
const maxSuspects = 8

// noteDropped notes each message or request that does nothing without faults, and
// names the item without which it does something.
//
// That is how a dedup key that is too coarse looks. It is no verdict, since a
// welcome bonus that is paid once for each customer takes the very same steps.
func (r *runner) noteDropped(j *judge) {
	whole, in := j.Plain, j.Plain.Items
	suspects := slices.DeleteFunc(slices.Clone(whole.Units), func(u *host.Unit) bool { return u.State != queue.Done || reach(u) == 2 })
	for i := min(len(in), maxSuspects) - 1; i >= 0 && len(in) > 1 && len(suspects) > 0; i-- {
		without := r.serial(host.Case{Items: slices.Delete(slices.Clone(in), i, i+1)}, j.Setting, host.Order{})
		suspects = slices.DeleteFunc(suspects, func(u *host.Unit) bool {
			at := slices.IndexFunc(without.Units, func(v *host.Unit) bool { return v.Identity() == u.Identity() })
			if without.Last() == nil || u.ID == in[i].ID || at < 0 || reach(without.Units[at]) <= reach(u) {
				return false
			}
			text := fmt.Sprintf("%s is dropped after %s, and takes effect without it: if they are two events, the dedup key is too coarse", u, in[i].ID)
			if u.LastLook != "" {
				text += "; see " + u.LastLook
			}
			r.notes = append(r.notes, text)
			return true
		})
	}
	idle := map[string]bool{}
	for _, u := range suspects {
		if oracle.Ignored(u) && !whole.Background && !whole.OwnLoop && !whole.HasShared {
			idle[u.String()] = true
		}
	}
	r.notes = note(r.notes, "without effect even without faults, which is taken as right: ", idle)
}
