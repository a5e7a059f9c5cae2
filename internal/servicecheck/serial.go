package servicecheck

import (
	"cmp"
	"fmt"
	"slices"
)

// An allowance is what faults excuse in a run, and a serial run may therefore do too.
type allowance struct {
	// unmade holds the items of the requests that may count as not made.
	unmade []int
	// late holds the messages that may apply after later ones of their key:
	// their identities, or the subscription alone if the service published them.
	late []string
}

func lateName(u *unit) string {
	if u.item == 0 {
		return u.subName()
	}
	return u.identity()
}

func (a allowance) key() string {
	return fmt.Sprintf("%v%q", slices.Sorted(slices.Values(a.unmade)), slices.Sorted(slices.Values(a.late)))
}

// covers reports whether a excuses all that used does.
func (a allowance) covers(used allowance) bool {
	return subset(used.unmade, a.unmade) && subset(used.late, a.late)
}

func subset[T comparable](few, many []T) bool {
	return !slices.ContainsFunc(few, func(v T) bool { return !slices.Contains(many, v) })
}

// allowance returns what the faults of this run excuse.
func (w *world) allowance() (a allowance) {
	for _, u := range w.units {
		if u.sub == nil && u.state == failed {
			a.unmade = append(a.unmade, u.item)
		} else if u.revived && u.state == done && u.Key != "" {
			a.late = append(a.late, lateName(u))
		}
	}
	return a
}

// An option is something that a serial run may do next. The zero value lets
// the background work until it has published or is quiet.
type option struct {
	unit *unit
	skip bool
	// overtakes holds the late messages that it would go ahead of.
	overtakes []string
	// midnight waits for that, in a run that begins just before it.
	midnight bool
}

func (o option) idles() bool { return o.unit == nil && !o.midnight }

// A chooser returns the index of the option to take, or -1 to give the run up.
type chooser func(w *world, options []option) int

// A course is how a serial run went.
type course struct {
	choices []int
	used    allowance
}

// options lists what may come next. Each key's messages come in the order of
// their publishing, whatever the broker promises, or an ordering bug would be
// repeated here and blessed.
func (w *world) options(allowed allowance) (options []option) {
	w.mu.Lock()
	defer w.mu.Unlock()
units:
	for i, u := range w.units {
		if u.state != waiting || u.chosen {
			continue
		}
		o := option{unit: u}
		for _, earlier := range w.units[:i] {
			if earlier.state != waiting || !u.follows(earlier) {
				continue
			}
			if o.overtakes = append(o.overtakes, lateName(earlier)); !subset(o.overtakes, allowed.late) {
				continue units
			}
		}
		if options = append(options, o); u.sub == nil && slices.Contains(allowed.unmade, u.item) {
			options = append(options, option{unit: u, skip: true})
		}
	}
	// A message that has failed may be waiting for another to be handled.
	slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(a.unit.charged, b.unit.charged) })
	return options
}

// playSerial handles one unit at a time. It returns no outcome if it was given up.
func (w *world) playSerial(allowed allowance, choose chooser) (o *outcome, c course) {
	var err error
	if w.initial, err = w.observe(); err != nil { // the service may yet create its tables
		w.initial = &outcome{}
	}
	w.send()
	for quiet := false; !w.over.Load() && w.run.Err() == nil; {
		options := w.options(allowed)
		if len(options) == 0 && quiet {
			break
		}
		var next option
		if len(options) > 0 {
			if w.mayPassMidnight() {
				options = append(options, option{midnight: true})
			}
			if w.paced && !quiet {
				options = append(options, option{})
			}
			at := choose(w, options)
			if at < 0 {
				return nil, c
			}
			next, c.choices = options[at], append(c.choices, at)
		}
		if c.used.late = append(c.used.late, next.overtakes...); next.skip {
			c.used.unmade = append(c.used.unmade, next.unit.item)
		}
		quiet = w.take(next)
	}
	if w.unfinished() != nil {
		w.rest(w.patience, func() bool { return !slices.ContainsFunc(w.units, func(u *unit) bool { return !u.finished() }) })
	}
	o = w.conclude()
	w.checkFinally()
	return o, c
}

// take carries out an option, and reports whether the service was seen to go quiet.
func (w *world) take(next option) (quiet bool) {
	if next.midnight {
		w.passMidnight()
		return false
	}
	u := next.unit
	w.mu.Lock()
	units := len(w.units)
	switch {
	case u == nil:
	case next.skip:
		u.state = skipped
	case u.sub != nil && w.feed == nil:
		u.chosen = true
		w.dispatch(u.sub)
	default:
		u.chosen = true
	}
	w.mu.Unlock()
	if u == nil {
		return !w.rest(w.quiet, func() bool { return len(w.units) > units })
	}
	if u.sub != nil && w.feed != nil {
		w.feedAlone(u)
		return false
	}
	if u.sub == nil && !next.skip {
		w.startRequest(u)
	}
	return !w.rest(w.quiet, func() bool { return (u.finished() || !u.chosen) && !u.running() })
}
