package servicecheck

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// learnWallClock marks the fields that the shift cannot move: today's date, and
// readings of the real clock between from and to.
func (m *mask) learnWallClock(o *outcome, from, to time.Time) {
	today := o.began.UTC().Format(time.DateOnly)
	for id, values := range valuesOf(o) {
		if slices.ContainsFunc(values, func(v string) bool {
			at, ok := parseTime(v, to)
			return v == today || v == today+"T00:00:00Z" || ok && !at.Before(from) && !at.After(to)
		}) && m.fields[id] == nil {
			m.mark(id).clock = true
		}
	}
}

var (
	spanName  = regexp.MustCompile(`(?i)(duration|elapsed|latency|took)[^.]*$`)
	timeOfDay = regexp.MustCompile(`\d:\d\d|^\d{4}-\d\d-\d\d$`)
)

func looksLikeTime(v string, now time.Time) bool {
	_, ok := parseTime(v, now)
	return ok || timeOfDay.MatchString(v) || numbersAWindow(v, now)
}

// numbersAWindow reports whether v counts the windows of some minutes from 1970 to about now.
func numbersAWindow(v string, now time.Time) bool {
	n, err := strconv.ParseFloat(v, 64)
	return err == nil && slices.ContainsFunc([]float64{1, 2, 3, 5, 6, 10, 15, 20, 30}, func(minutes float64) bool {
		return math.Abs(n*minutes*60-float64(now.Unix())) < 2*3600
	})
}

// parseTime reads SQL's and JSON's times, and counts since 1970 in any usual
// unit that come within ten years of now. Of a text, it reads the last count.
func parseTime(v string, now time.Time) (time.Time, bool) {
	if n, err := strconv.ParseFloat(v, 64); err == nil {
		for _, unit := range []float64{1, 1e3, 1e6, 1e9} {
			if math.Abs(n/unit-float64(now.Unix())) < 10*365*24*3600 {
				return time.UnixMilli(int64(n / unit * 1e3)), true
			}
		}
		return time.Time{}, false
	}
	if counts := countsIn(v); counts != nil {
		return parseTime(counts[len(counts)-1], now)
	}
	v = strings.Replace(v, " ", "T", 1)
	at, err := time.Parse(time.RFC3339, v)
	if err != nil {
		at, err = time.Parse(time.RFC3339, v+"Z")
	}
	return at, err == nil
}

// learnSpans marks the fields that measure how long something took. They are
// zero in every serial run, where calls take no time, so only the name can tell.
func (m *mask) learnSpans(o *outcome) {
	for id, values := range valuesOf(o) {
		if m.fields[id] == nil && spanName.MatchString(id.name) && !slices.ContainsFunc(values, func(v string) bool { return v != "0" && v != "0s" }) {
			g := m.mark(id)
			g.clock, g.stable["0"] = true, false
		}
	}
}

// daysAhead returns how many days v lies after began, and whether that is near a whole number.
func daysAhead(v string, began time.Time) (days int, whole bool) {
	at, ok := parseTime(v, began)
	if !ok {
		return 0, false
	}
	ahead := at.Sub(began)
	return int(ahead.Round(day) / day), (ahead - ahead.Round(day)).Abs() < 30*time.Minute
}

// terms returns the days from began to each of values that is set, in order. It
// returns nil unless they are whole, and some are not zero.
func (g *generated) terms(values []string, began time.Time) (terms []int) {
	for _, v := range values {
		if days, whole := daysAhead(v, began); whole {
			terms = append(terms, days)
		} else if !g.stable[v] {
			return nil
		}
	}
	if slices.Sort(terms); len(terms) == 0 || terms[0] == 0 && terms[len(terms)-1] == 0 {
		return nil
	}
	return terms
}
