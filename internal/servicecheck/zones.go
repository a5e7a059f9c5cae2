package servicecheck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"
)

// A service may take its date from any zone, and to sweep the midnights of all
// would cost twenty times as much. But a date that goes into a key is sent or
// stored. So runs without faults begin at several times of one New Year's Eve,
// and a value that stays the same for a minute but not for a day shows when the
// service's own midnight is.

// newYear begins an hour, day, week, month and year. It lies in the past, so
// that a row which was stamped with the real time does not look old.
func newYear(zone *time.Location) time.Time { return time.Date(2024, 1, 1, 0, 0, 0, 0, zone) }

const (
	// Zones lie a whole number of quarters from UTC, from +14:00 to -12:00.
	quarter              = 15 * time.Minute
	eastmost, westmost   = -14 * 4, 12 * 4
	maxServicesMidnights = 3
)

// midnights returns that of UTC, the local one, and those of other zones at
// which something changes that the service sends or stores.
func (r *runner) midnights(in Input) []time.Time {
	all := slices.CompactFunc([]time.Time{newYear(time.UTC), newYear(time.Local)}, time.Time.Equal)
	usual, utc := len(all), all[0]
	probes := map[int]map[fieldID]string{}
	// after returns the values of a run that begins just after the nth quarter from utc.
	after := func(n int) map[fieldID]string {
		if _, ok := probes[n]; !ok {
			probes[n] = r.valuesAt(in, utc.Add(time.Duration(n)*quarter+time.Second))
		}
		return probes[n]
	}
	first, last := after(eastmost-1), after(westmost)
	if maps.Equal(first, last) {
		return all
	}
	soon := r.valuesAt(in, utc.Add((eastmost-1)*quarter+time.Minute+2*time.Second+time.Millisecond+time.Microsecond))
	for _, id := range slices.SortedFunc(maps.Keys(first), fieldID.compare) {
		turnsAt := func(midnight time.Time) bool {
			n := int(midnight.Sub(utc) / quarter)
			return after(n - 1)[id] != after(n)[id]
		}
		if soon[id] != first[id] || last[id] == first[id] || len(all) == usual+maxServicesMidnights || slices.ContainsFunc(all, turnsAt) {
			continue
		}
		n := eastmost + sort.Search(westmost-eastmost, func(i int) bool { return after(eastmost + i)[id] != first[id] })
		all = append(all, newYear(time.FixedZone("", -n*int(quarter.Seconds()))))
	}
	return all
}

func (id fieldID) compare(other fieldID) int {
	return cmp.Or(cmp.Compare(id.kind, other.kind), cmp.Compare(id.record, other.record), cmp.Compare(id.name, other.name))
}

// valuesAt returns all that a serial run which begins at start sends and stores.
func (r *runner) valuesAt(in Input, start time.Time) map[fieldID]string {
	o := &oracle{runner: r, input: in.on(Eve{start.Add(quarter), quarter})}
	var left *outcome
	w, trace := r.executeSerial(o, false, false, func(w *world) {
		w.playSerial(allowance{}, first)
		left = w.everything()
	})
	values := map[fieldID]string{}
	if trace.Err == nil && w.mistake == nil && left != nil {
		for id, all := range valuesOf(left) {
			slices.Sort(all)
			values[id] = strings.Join(all, "\x00")
		}
	}
	return values
}

// everything returns what has been sent, and the rows of every table, observed or not.
func (w *world) everything() *outcome {
	o := &outcome{}
	for part, tables := range w.tables {
		for _, table := range tables {
			// A table that cannot be read only gives no hint.
			_ = w.look(o, part, Observation{Table: table})
		}
	}
	o.records = append(o.records, w.sent()...)
	return o
}

// datedKeys returns a note for the keys of a run on real time that hold the
// day's date. It is no verdict, since the date may be the one that the broker
// gave the message, or one that was stored, and a repeat has the same of those.
func (w *world) datedKeys() []string {
	var dates, places []string
	for _, days := range []int{-1, 0, 1} { // in any zone
		for _, layout := range []string{time.DateOnly, "20060102", "2006/01/02"} {
			date := w.began.UTC().AddDate(0, 0, days).Format(layout)
			if !slices.ContainsFunc(w.input, func(item Item) bool {
				return strings.Contains(item.ID+" "+item.Key+" "+string(item.Payload), date)
			}) {
				dates = append(dates, date)
			}
		}
	}
	for id, values := range valuesOf(cmp.Or(w.left, &outcome{})) {
		if slices.ContainsFunc(values, func(v string) bool {
			isKey := id.kind == call && id.name == "key" || id.kind == publication && id.name == "id" || id.kind == row && w.input.hasID(v)
			return isKey && slices.ContainsFunc(dates, func(date string) bool { return strings.Contains(v, date) })
		}) {
			places = append(places, id.name+" of "+id.record)
		}
	}
	if slices.Sort(places); len(places) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("today's date is in %s: if it comes from the clock, a repeat after midnight takes effect twice, and no run on real time can try that; for a verdict, check the handler with env.Subscribe as well",
		strings.Join(places, ", "))}
}
