package servicecheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// preflight makes the runs without faults, and refuses a check that could not fail.
func (s *System) preflight() error {
	r := s.borrow(Simulated)
	defer r.Close()
	if err := r.open(); err != nil {
		return err
	}
	samples := []Input{s.spec.Input}
	if len(s.spec.Input) == 0 {
		samples = nil
		for seed := range uint64(12) {
			samples = append(samples, s.Draw(seed<<44))
		}
		// Sweeps are for short inputs, but one item shows no race.
		slices.SortStableFunc(samples, func(a, b Input) int { return max(len(a)-2, 3-len(a)-1) - max(len(b)-2, 3-len(b)-1) })
	}
	if len(samples[0]) == 0 {
		return errors.New("the generator draws only empty inputs")
	}
	s.sweeps = samples[:1]
	var runs []*reference
	for _, in := range samples {
		o, err := r.oracleFor(in, thisHour())
		if err != nil {
			return err
		}
		if o.broken != "" {
			s.sweeps = []Input{in}
			return nil
		}
		if runs = append(runs, o.references[0]); o.timingMatters != "" && len(s.notes) == 0 {
			s.notes = append(s.notes, "the outcome depends on when background work runs, and either is taken as right: "+o.timingMatters)
		}
	}
	// Most bugs show on one item or two, where there are few orders to rule out.
	if w := runs[0].world; len(s.sweeps[0]) > 1 && len(w.units) > fewUnits && !s.spec.Scripted && s.spec.Own == nil {
		whole := s.sweeps[0]
		if s.sweeps = []Input{whole[:1], whole}; len(whole) > 3 {
			s.sweeps = []Input{whole[:1], whole[:2], whole}
		}
	}
	if err := s.vet(runs); err != nil || s.spec.Own != nil || s.spec.Scripted || r.serialOnRealTime != nil {
		return err
	}
	s.notes = append(s.notes, r.takenForRepeats(runs[0])...)
	r.planMidnights(runs[0])
	return nil
}

// vet looks in the runs without faults for signs that nothing is being tested.
func (s *System) vet(runs []*reference) error {
	succeeded, failure := map[string]bool{}, map[string]*unit{}
	changed := false
	for _, r := range runs {
		w := r.world
		for _, u := range w.units {
			handler := fmt.Sprintf("message of subscription %q", u.subName())
			if u.sub == nil {
				handler = fmt.Sprintf("request for %q", u.Topic)
			}
			if succeeded[handler] = succeeded[handler] || u.state == done; u.state == failed && failure[handler] == nil {
				failure[handler] = u
			}
		}
		var plain mask
		d := plain.compare(r.outcome, w.initial)
		changed = changed || len(d.missing) > 0 || firstOf(d.extra, row, publication, call) != nil
	}
	for _, handler := range slices.Sorted(maps.Keys(failure)) {
		u, cause := failure[handler], ""
		if u.lastErr != nil {
			cause = ": " + u.lastErr.Error()
		}
		if !succeeded[handler] {
			return fmt.Errorf("every %s fails though nothing was made to fail%s", handler, cause)
		}
		s.notes = append(s.notes, fmt.Sprintf("%s fails even without faults%s", u, cause))
	}
	w := runs[0].world
	for _, sub := range w.subs {
		if s.spec.Own != nil {
			break
		}
		if sub.topic == "" {
			return fmt.Errorf("env.Track names subscription %q, which nothing joins", sub.name)
		}
		if _, used := succeeded[fmt.Sprintf("message of subscription %q", sub.name)]; !used {
			s.notes = append(s.notes, fmt.Sprintf("subscription %q was not tested: no message reached its topic %q", sub.name, sub.topic))
		}
	}
	s.notes = append(s.notes, w.blindSpots()...)
	if s.observed == "" && len(w.wrote) > 0 && !slices.ContainsFunc(s.spec.Parts, func(p Part) bool { return len(p.Observe) > 0 }) {
		return fmt.Errorf("the service writes to its database, and Observe is empty: name the tables that matter with props.Tables%s", w.tablesOf(0))
	}
	if !changed && s.spec.Always == nil && s.spec.Finally == nil {
		return fmt.Errorf("the input changes nothing that is observed, publishes nothing and calls nobody, so no run could fail%s", prefixed("; the service's last write was ", lastStatement(w)))
	}
	return nil
}

// blindSpots lists what a serial run did that the check takes on trust.
func (w *world) blindSpots() (notes []string) {
	unobserved, trusted, versioned, unordered := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for statement := range w.wrote {
		for _, table := range targetsOf(statement) {
			name := strings.TrimSpace(table)
			if !strings.Contains(w.observed, table) && !strings.HasPrefix(name, "ackward_") && slices.Contains(slices.Concat(w.tables...), name) {
				unobserved[name] = true
			}
		}
	}
	for i, c := range w.outward.calls {
		if c.Key != "" && !c.Repeatable {
			trusted[c.record.name] = true
		}
		if c.versioned {
			versioned[c.record.name] = true
		}
		if c.Repeatable && c.Replaces == "" && slices.ContainsFunc(w.outward.calls[:i], func(old called) bool {
			return old.Name == c.Name && w.mask.shape(&old.record) != w.mask.shape(&c.record)
		}) {
			unordered[c.record.name] = true
		}
	}
	note := func(text string, names []string) {
		if len(names) > 0 {
			notes = append(notes, text+strings.Join(names, ", "))
		}
	}
	note("written but not observed: ", slices.Sorted(maps.Keys(unobserved)))
	note("trusted to honour idempotency keys: ", slices.Sorted(maps.Keys(trusted)))
	note("trusted to refuse a stale version: ", slices.Sorted(maps.Keys(versioned)))
	note("taken as right in any order, so a stale one may land last: ", slices.Sorted(maps.Keys(unordered)))
	return notes
}

func lastStatement(w *world) string {
	if len(w.wrote) == 0 {
		return ""
	}
	return w.lastWrite
}

// tablesOf lists a part's tables, for an error.
func (w *world) tablesOf(part int) string {
	if w.databases[part] == nil {
		part = 0
	}
	return prefixed("; the schema has ", strings.Join(w.tables[part], ", "))
}
