package servicecheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// vet looks in the runs without faults for signs that nothing is being tested.
func (s *System) vet(runs []*reference) error {
	for _, vet := range []func([]*reference) error{s.vetHandlers, s.vetReceivers, s.vetObservations} {
		if err := vet(runs); err != nil {
			return err
		}
	}
	s.notes = append(s.notes, runs[0].blindSpots()...)
	return nil
}

func (s *System) vetHandlers(runs []*reference) error {
	succeeded, failure := map[string]bool{}, map[string]*unit{}
	for _, r := range runs {
		for _, u := range r.world.units {
			handler := fmt.Sprintf("message of subscription %q", u.subName())
			if u.sub == nil {
				handler = fmt.Sprintf("request for %q", u.Topic)
			}
			if succeeded[handler] = succeeded[handler] || u.state == done; u.state == failed && failure[handler] == nil {
				failure[handler] = u
			}
		}
	}
	w := runs[0].world
	for _, handler := range slices.Sorted(maps.Keys(failure)) {
		u, cause := failure[handler], ""
		if u.lastErr != nil {
			cause = ": " + u.lastErr.Error()
		}
		if strings.Contains(cause, "nil pointer") {
			cause += w.instances[0].nilHint()
		}
		if !succeeded[handler] {
			return fmt.Errorf("every %s fails though nothing was made to fail%s", handler, cause)
		}
		s.notes = append(s.notes, fmt.Sprintf("%s fails even without faults%s", u, cause))
	}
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
	return nil
}

// vetReceivers finds a misspelt host, which would leave the real one trusted with keys.
func (s *System) vetReceivers(runs []*reference) error {
	w := runs[0].world
	unlisted := slices.IndexFunc(w.outward.calls, func(c called) bool {
		_, host, _ := strings.Cut(c.record.name, " ")
		name, _, _ := strings.Cut(host, ":")
		return c.Key != "" && strings.HasPrefix(c.Name, c.record.name+"/") && !w.internet.Called(host) && !w.internet.Called(name)
	})
	for _, host := range slices.Sorted(maps.Keys(s.spec.Receivers)) {
		switch {
		case slices.ContainsFunc(runs, func(r *reference) bool { return r.world.internet.Called(host) }):
		case s.spec.Receivers[host].IgnoresKeys && unlisted >= 0:
			return fmt.Errorf("the receiver %q is never called, and %s goes to a host that is not listed: correct the name, or list both", host, w.outward.calls[unlisted].Name)
		default:
			s.notes = append(s.notes, fmt.Sprintf("the receiver %q is not called without faults", host))
		}
	}
	return nil
}

func (s *System) vetObservations(runs []*reference) error {
	w := runs[0].world
	// change returns the first way in which a run's outcome differs from its beginning, or "".
	change := func(maskOf func(*world) *mask) string {
		for _, r := range runs {
			if d := maskOf(r.world).compare(r.outcome, r.world.initial); len(d.missing) > 0 || firstOf(d.extra, row, publication, call) != nil {
				return d.lines("at first")[0]
			}
		}
		return ""
	}
	switch plain := change(func(*world) *mask { return &mask{} }); {
	case len(w.wrote) > 0 && !slices.ContainsFunc(s.spec.Parts, func(p Part) bool { return len(p.Observe) > 0 }):
		return fmt.Errorf("the service writes to its database, and Observe is empty: name the tables that matter with props.Tables%s", w.tablesOf(0))
	case s.spec.Always != nil || s.spec.Finally != nil:
	case plain == "":
		return fmt.Errorf("the input changes nothing that is observed, publishes nothing and calls nobody, so no run could fail%s", w.whyUnchanged())
	case change(func(w *world) *mask { return w.mask }) == "":
		return fmt.Errorf("all that the input changes differs from run to run, and would be left out as generated, so no run could fail: %s; does the service keep state in a variable outside Start?", plain)
	}
	return nil
}

// blindSpots lists what a serial run did that the check takes on trust.
func (r *reference) blindSpots() (notes []string) {
	w := r.world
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
	note("left out whole, since a part differs from run to run, so that a wrong value passes; check the rest in Finally: ", w.mask.opaque(r.outcome))
	note("trusted to honour idempotency keys: ", slices.Sorted(maps.Keys(trusted)))
	note("trusted to refuse a stale version: ", slices.Sorted(maps.Keys(versioned)))
	note("taken as right in any order, so a stale one may land last: ", slices.Sorted(maps.Keys(unordered)))
	return notes
}

func (w *world) whyUnchanged() string {
	if len(w.wrote) > 0 {
		return "; the service's last write was " + w.lastWrite
	}
	if at := slices.IndexFunc(w.units, func(u *unit) bool { return u.lastLook != "" }); at >= 0 {
		return "; no changed row is committed after " + w.units[at].lastLook
	}
	return "; does the service use env.DB, env.HTTP and env.Broker?"
}

// tablesOf lists a part's tables, for an error.
func (w *world) tablesOf(part int) string {
	if w.databases[part] == nil {
		part = 0
	}
	return prefixed("; the schema has ", strings.Join(w.tables[part], ", "))
}
