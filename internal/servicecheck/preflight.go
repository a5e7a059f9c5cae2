package servicecheck

import (
	"errors"
	"slices"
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
	runs, err := r.plainRuns(samples)
	if runs != nil && s.spec.Own == nil && r.serialOnRealTime == nil {
		if s.heartbeats = r.findHeartbeats(samples[0]); len(s.heartbeats.names) > 0 {
			clear(r.oracles) // their references may hold some
			s.notes = nil
			runs, err = r.plainRuns(samples)
			s.notes = append(s.notes, s.heartbeats.note())
		}
	}
	if runs == nil {
		return err
	}
	// Most bugs show on one item or two, where there are few orders to rule out.
	if w := runs[0].world; len(s.sweeps[0]) > 1 && len(w.units) > fewUnits && !s.spec.Scripted && s.spec.Own == nil {
		whole := s.sweeps[0]
		if s.sweeps = []Input{whole[:1], whole}; len(whole) > 3 {
			s.sweeps = []Input{whole[:1], whole[:2], whole}
		}
	}
	if err := s.vet(runs); err != nil || s.spec.Scripted {
		return err
	}
	if s.spec.Own != nil || r.serialOnRealTime != nil {
		s.notes = append(s.notes, runs[0].world.datedKeys()...)
		return nil
	}
	if err := r.vetTimers(runs[0]); err != nil {
		return err
	}
	s.notes = append(s.notes, r.takenForRepeats(runs[0])...)
	r.planMidnights(runs[0])
	return nil
}

// plainRuns returns the first reference of each sample. It returns none if the
// service breaks on one, which is then all that is swept.
func (r *runner) plainRuns(samples []Input) (runs []*reference, _ error) {
	for _, in := range samples {
		o, err := r.oracleFor(in, r.thisHour())
		if err != nil {
			return nil, err
		}
		if o.broken != "" {
			r.sweeps = []Input{in}
			return nil, nil
		}
		if runs = append(runs, o.references[0]); o.timingMatters != "" && len(r.notes) == 0 {
			r.notes = append(r.notes, "the outcome depends on when background work runs, and either is taken as right: "+o.timingMatters)
		}
	}
	return runs, nil
}
