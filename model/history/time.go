package history

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// timeNames are the fields in which common loggers write the time.
var timeNames = []string{
	"time",       // slog, zerolog, logrus, pino, bunyan
	"ts",         // zap
	"timestamp",  // winston, structlog, python-json-logger, logback
	"@timestamp", // Logstash, ECS
	"@t",         // Serilog's compact format
	"Timestamp",  // Serilog
	"T",          // zap in development
	"asctime",    // Python's logging
	"created",    // Python's logging
	"timeMillis", // Log4j
	"datetime",   // Monolog
}

func (s *Source) hasTimeIn(name string) bool {
	if s.TimeField != "" {
		return name == s.TimeField
	}
	return slices.Contains(timeNames, name)
}

// A timeField is a member that may hold the time of its line.
type timeField struct {
	name  string
	value jsontext.Value
}

func (f timeField) String() string { return fmt.Sprintf("%q is %.50s", f.name, f.value) }

// A reading is a time as it was written. A logger cuts off what is below the unit.
type reading struct {
	timeField
	at   time.Time
	unit time.Duration
}

// time returns the time of the current line.
func (d *decoder) time() (time.Time, error) {
	// The format's own spelling needs no second opinion.
	for _, f := range slices.Backward(d.times) {
		if f.name == "time" && f.value.Kind() == '"' {
			s := unquote(f.value)
			if at, err := parseRFC3339(s); err == nil {
				d.tally.add(tally{unit: unitOf(fractionOf(s))})
				return at, nil
			}
		}
	}
	// A field with such a name may be the service's own, as in "time":"3ms". One
	// that cannot be read counts only if no other can, and the others must agree.
	var best, zoneless reading
	var problem error
	for _, f := range d.times {
		r, err := f.read(d.source.Zone)
		switch {
		case f.value.Kind() == 'n':
		case err != nil:
			problem = cmp.Or(problem, fmt.Errorf("%v, which %w", f, err))
			if r.unit != 0 {
				zoneless = r
			}
		case best.unit != 0 && r.at.Sub(best.at).Abs() >= time.Second:
			return r.at, disagreement(best, r)
		case best.unit == 0 || r.unit < best.unit:
			best = r
		}
	}
	// No zone is a day from UTC, so such a field is about another moment, and may be the line's.
	if best.unit != 0 && zoneless.unit != 0 && zoneless.at.Sub(best.at).Abs() > 24*time.Hour {
		return best.at, disagreement(best, zoneless)
	}
	if best.unit != 0 {
		d.tally.add(tally{unit: best.unit, logged: true})
		return best.at, nil
	}
	return best.at, cmp.Or(problem, fmt.Errorf(
		"the line has no %q, which is needed to merge several files; if it is in another field, name that with --time-field",
		cmp.Or(d.source.TimeField, "time")))
}

func disagreement(a, b reading) error {
	return fmt.Errorf("%v, but %v; say with --time-field which is the time of the line", a.timeField, b.timeField)
}

func parseRFC3339(s string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, s)
	if err != nil {
		// RFC 3339 also allows lower case, and a space for the T.
		return time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(s, " ", "T", 1)))
	}
	return at, nil
}

// fractionOf returns the digits after the first decimal point or comma.
func fractionOf(s string) string {
	i := strings.IndexAny(s, ".,")
	if i < 0 {
		return ""
	}
	s = s[i+1:]
	return s[:len(s)-len(strings.TrimLeft(s, "0123456789"))]
}

// unitOf is a second, millisecond, microsecond or nanosecond, since many
// loggers leave out the zeros at the end of a fraction.
func unitOf(fraction string) time.Duration {
	return [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}[min((len(fraction)+2)/3, 3)]
}

var (
	epochPattern = regexp.MustCompile(`^(\d+)(?:\.(\d+))?$`)
	// After an offset, Go may add the zone's abbreviation and its monotonic
	// clock, and Java the zone's name.
	datePattern = regexp.MustCompile(`^(?i)(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?) ?` +
		`(?:(Z|UTC|GMT)|([+-]\d\d)(?::?(\d\d))?(?: [\w+-]+(?: m=\S+)?)?)?(?:\[[\w/+-]+\])?$`)

	errNoTime = errors.New(`is no time that can be read; write RFC 3339, as in "2026-03-01T12:00:00.5Z", or name another field with --time-field`)
)

// read parses a field. Its errors continue a sentence about the value. If
// only the zone is in doubt, the reading is returned too, as if it were in UTC.
func (f timeField) read(zone *time.Location) (reading, error) {
	s := shared(f.value)
	// The zeros at the end of a number tell its unit, so only an exponent is undone.
	if f.value.Kind() != '0' || strings.ContainsAny(s, "eE") {
		s, _ = textOf(f.value)
	}
	s = strings.TrimSpace(s)
	if m := epochPattern.FindStringSubmatch(s); m != nil {
		// From 2001 to 2286, seconds have 10 digits, and each finer unit 3 more.
		if !slices.Contains([]int{10, 13, 16, 19}, len(m[1])) {
			return reading{}, errors.New("is no date in seconds, milliseconds, microseconds or nanoseconds since 1970; " +
				"log the time of day, or name another field with --time-field")
		}
		fraction := m[1][10:] + m[2]
		seconds, _ := strconv.ParseInt(m[1][:10], 10, 64) // both are a few digits
		nanoseconds, _ := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
		return reading{f, time.Unix(seconds, nanoseconds), unitOf(fraction)}, nil
	}
	m := datePattern.FindStringSubmatch(s)
	if m == nil {
		return reading{}, errNoTime
	}
	clock, utc, hours, minutes := m[4], m[5], m[6], m[7]
	at, err := time.Parse(time.RFC3339, m[1]+"-"+m[2]+"-"+m[3]+"T"+clock+cmp.Or(hours, "+00")+":"+cmp.Or(minutes, "00"))
	if err != nil {
		return reading{}, errNoTime
	}
	if utc == "" && hours == "" {
		at, err = inZone(at, zone)
	}
	return reading{f, at, unitOf(fractionOf(clock))}, err
}

// inZone returns the moment at which the clocks of zone showed wall, which is given as UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return wall, errors.New("has no time zone; log RFC 3339 with a zone, or name the logger's with --zone, as in --zone UTC")
	}
	var moments []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if _, then := at.In(zone).Zone(); then == offset {
			moments = append(moments, at)
		}
	}
	if moments = slices.CompactFunc(moments, time.Time.Equal); len(moments) != 1 {
		return wall, fmt.Errorf("the clocks of %v showed twice or never, as they were changed; give an offset, as in --zone +01:00", zone)
	}
	return moments[0], nil
}
