package service

import (
	"context"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/oracle"
)

// A key that is made from the date or the hour is the same for a repeat that
// comes a minute later, unless that minute is the day's last. So some runs begin
// just before midnight. No more time passes in them than in any other, and an
// inbox that forgets after an hour is not accused.

// delaying holds the faults after which work is tried again later.
var delaying = chaos.SetOf(chaos.AckLost, chaos.Stall, chaos.ConnectionBroken, chaos.CommitReplyLost, chaos.ConfirmLost, chaos.CallReplyLost)

// maxEves bounds the moments of a run after which midnight is placed.
const maxEves = 3

// planMidnights places one after each of the first moments at which the service acts.
func (r *runner) planMidnights(j *judge) {
	const skipped = "a key made from the date may pass: the service does less, or fails, with its clock at the end of 2023"
	plain := j.Plain
	for _, midnight := range r.midnights(plain.Case) {
		for _, at := range plain.EffectTimes[:min(len(plain.EffectTimes), maxEves)] {
			c := host.Case{Items: plain.Items, Eve: host.Eve{Midnight: midnight, Lead: at + 100*time.Microsecond}, Retries: r.spec.CallersRetry}
			if eve, err := r.judgeOf(c); err != nil || eve.Broken != nil || oracle.Outputs(eve.Plain.Run) < oracle.Outputs(plain.Run) {
				if !slices.Contains(r.notes, skipped) {
					r.notes = append(r.notes, skipped)
				}
				break
			}
			r.eves = append(r.eves, c)
		}
	}
}

type onEves struct{ *System }

func (s onEves) Sweeps() []host.Case { return s.eves }

// AtMidnight sweeps the faults that delay work over runs which begin just before midnight.
func (s *System) AtMidnight(ctx context.Context, cfg search.Config) (res search.Result[host.Case]) {
	if len(s.eves) == 0 || cfg.Without.Has(chaos.Midnight) || cfg.Tuning.UniformRate > 0 {
		return res
	}
	cfg.Without = cfg.Without.Union(chaos.AllFaults.Minus(delaying))
	cfg.Tuning.Lanes, cfg.Progress = search.SinglesOnly, nil
	res = search.Run(ctx, onEves{s}, cfg)
	res.Offered = res.Offered.With(chaos.Midnight)
	res.Fired.Add(chaos.Midnight, res.Schedules)
	return res
}

// newYear begins an hour, day, week, month and year.
func newYear(zone *time.Location) time.Time { return time.Date(2024, 1, 1, 0, 0, 0, 0, zone) }

const (
	// Zones lie a whole number of quarters from UTC, from +14:00 to -12:00.
	quarter              = 15 * time.Minute
	eastmost, westmost   = -14 * 4, 12 * 4
	maxServicesMidnights = 3
)

// midnights returns that of UTC, the local one, and those of other zones at which
// something changes that the service sends or stores.
//
// A service may take its date from any zone, and to sweep the midnights of all
// would cost twenty times as much. But a date that goes into a key is sent or
// stored. So runs without faults begin at several times of one New Year's Eve,
// and a value that stays the same for a minute but not for a day shows when the
// service's own midnight is.
func (r *runner) midnights(c host.Case) []time.Time {
	all := slices.CompactFunc([]time.Time{newYear(time.UTC), newYear(time.Local)}, time.Time.Equal)
	usual, utc := len(all), all[0]
	probes := map[int]map[string]string{}
	// after returns the values of a run that begins just after the nth quarter from utc.
	after := func(n int) map[string]string {
		if _, ok := probes[n]; !ok {
			probes[n] = r.valuesAt(c, utc.Add(time.Duration(n)*quarter+time.Second))
		}
		return probes[n]
	}
	first, last := after(eastmost-1), after(westmost)
	if maps.Equal(first, last) {
		return all
	}
	soon := r.valuesAt(c, utc.Add((eastmost-1)*quarter+time.Minute+2*time.Second+time.Millisecond+time.Microsecond))
	for _, path := range slices.Sorted(maps.Keys(first)) {
		turnsAt := func(midnight time.Time) bool {
			n := int(midnight.Sub(utc) / quarter)
			return after(n - 1)[path] != after(n)[path]
		}
		if soon[path] != first[path] || last[path] == first[path] || len(all) == usual+maxServicesMidnights || slices.ContainsFunc(all, turnsAt) {
			continue
		}
		n := eastmost + sort.Search(westmost-eastmost, func(i int) bool { return after(eastmost + i)[path] != first[path] })
		all = append(all, newYear(time.FixedZone("", -n*int(quarter.Seconds()))))
	}
	return all
}

// valuesAt returns, by path, all that a serial run which begins at start sends and stores.
func (r *runner) valuesAt(c host.Case, start time.Time) map[string]string {
	c.Eve = host.Eve{Midnight: start.Add(quarter), Lead: quarter} // which leaves the invariants out
	byPath := map[string][]string{}
	for _, record := range r.serial(c, host.Setting{Start: start, Everything: true}, host.Order{}).Everything {
		for _, leaf := range r.spec.Leaves(&record) {
			byPath[leaf.Name] = append(byPath[leaf.Name], leaf.Value)
		}
	}
	values := map[string]string{}
	for path, all := range byPath {
		values[path] = strings.Join(slices.Sorted(slices.Values(all)), "\x00")
	}
	return values
}
