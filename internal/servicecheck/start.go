package servicecheck

import (
	"time"
)

// present is when a run begins. The database's own clock must not be ahead of it.
func present() time.Time { return time.Now().Truncate(time.Second).Add(2 * time.Second) }

// heed shortens s.hourLength until the hour of t's zone turns with it.
func (s *System) heed(t time.Time) {
	_, offset := t.Zone()
	for s.hourLength > quarter && time.Duration(offset)*time.Second%s.hourLength != 0 {
		s.hourLength /= 2
	}
}

func (s *System) thisHour() time.Time { return present().Truncate(s.hourLength) }

// start returns when the oracle's next run begins.
func (o *oracle) start() time.Time {
	if eve := o.input.eve(); eve.set() {
		return eve.Midnight.Add(-eve.Lead)
	}
	return o.hour.Add(min(max(present().Sub(o.hour), 0), o.runner.hourLength-time.Second))
}

// outlasted reports whether w had an effect after the hour in which it began.
func (o *oracle) outlasted(w *world) bool {
	n := len(w.effectTimes)
	return n > 0 && w.effectTimes[n-1].Sub(o.hour) >= o.runner.hourLength
}

// mayBlameTheHour reports whether w differs perhaps only because the hour or the
// date changed under it. It is then to be run again from the top of the next hour,
// provided that the service does as much then. A check would otherwise fail or
// pass by the time of day.
func (o *oracle) mayBlameTheHour(w *world) bool {
	if o.input.eve().set() || !w.run.Virtual() || o.hour.After(o.runner.thisHour()) || !o.overran && !o.outlasted(w) {
		return false
	}
	next, err := o.runner.oracleFor(o.input, o.hour.Add(o.runner.hourLength))
	return err == nil && next.broken == "" && next.references[0].world.outputs() >= o.references[0].world.outputs()
}
