package servicecheck

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Where the mask hides a column's value, the writes to it can still be counted.

// writes counts the rows that each statement has changed and committed.
type writes map[string]int

// column returns, between spaces, the name of the column that the field is or lies in.
func (id fieldID) column() string { return wordsOf(word.FindString(id.name)) }

var (
	insertsAll = regexp.MustCompile(`(?i)\bINTO \S+ (VALUES|SELECT)\b`)
	selectsAll = regexp.MustCompile(`(?i)(SELECT|RETURNING|[.,]) ?\*`)
	setters    sync.Map // by setter
)

type setter struct {
	fieldID
	statement string
}

// to returns how many rows may have been given a value for the field.
func (w writes) to(id fieldID) (rows int) {
	for statement, n := range w {
		sets, ok := setters.Load(setter{id, statement})
		if !ok {
			sets = mentions(wordsOf(id.record), statement) && (strings.Contains(wordsOf(statement), id.column()) || insertsAll.MatchString(statement))
			setters.Store(setter{id, statement}, sets)
		}
		if sets.(bool) {
			rows += n
		}
	}
	return rows
}

var columnDefault = regexp.MustCompile(`(?i)\bDEFAULT\s+'?([\w-]+)`)

// keptPreset returns a generated field in which out holds what it held before
// the input, or its default, for lack of a write. A short code may be drawn to
// equal that, but not in more rows than were written to.
func (o *oracle) keptPreset(out *outcome, r *reference) (_ fieldID, presets []string) {
	if maps.Equal(out.writes, r.writes) {
		return fieldID{}, nil
	}
	for id, g := range o.mask.fields {
		if id.kind != row || g.clock || out.writes.to(id) >= r.writes.to(id) {
			continue
		}
		presets = valuesOf(r.world.initial)[id]
		for _, part := range o.runner.spec.Parts {
			for _, match := range columnDefault.FindAllStringSubmatch(part.Database.Schema, -1) {
				presets = append(presets, match[1])
			}
		}
		presets = append(presets, slices.Collect(maps.Keys(unset))...)
		got, want := without(valuesOf(out)[id], presets), without(valuesOf(r.outcome)[id], presets)
		if len(got) < len(want) && out.writes.to(id) < len(slices.Compact(slices.Sorted(slices.Values(want)))) {
			return id, presets
		}
	}
	return fieldID{}, nil
}

// showing returns m, but for taking these values of the field as they are.
func (m *mask) showing(id fieldID, values []string) *mask {
	other, g := *m, *m.fields[id]
	other.fields, g.stable = maps.Clone(m.fields), maps.Clone(g.stable)
	for _, v := range values {
		g.stable[v] = true
	}
	other.fields[id] = &g
	return &other
}

// readsBack reports whether the service has read the field's column.
func (w *world) readsBack(id fieldID) bool {
	for statement := range w.wrote {
		if !mentions(wordsOf(id.record), statement) {
			continue
		}
		for read := range w.read {
			words := wordsOf(read)
			if strings.Contains(words, targetsOf(statement)[0]) && (strings.Contains(words, id.column()) || selectsAll.MatchString(read)) {
				return true
			}
		}
	}
	return false
}

// unjudged says why a run that looks right may not be, or returns "": a value
// that is left out was read and written back more or less often than without
// faults. To overwrite it alike is harmless, and to add to it is not.
func (o *oracle) unjudged(w *world, out *outcome) (string, error) {
	if spec := o.runner.spec; spec.Finally != nil || spec.Always != nil || maps.Equal(out.writes, o.references[0].writes) {
		return "", nil
	}
	var doubts []string
	for id, g := range o.mask.fields {
		if id.kind != row || !g.composite && g.layout == nil {
			continue
		}
		asOften := func(r *reference) bool { return r != nil && r.writes.to(id) == out.writes.to(id) }
		if slices.ContainsFunc(slices.Collect(o.alike(out, w.allowance())), asOften) || !o.references[0].world.readsBack(id) ||
			!slices.ContainsFunc(valuesOf(out)[id], g.hidesMore) {
			continue
		}
		if nearest, err := o.nearest(w); err != nil {
			return "", err
		} else if !asOften(nearest) {
			doubts = append(doubts, fmt.Sprintf("%s cannot be taken apart, and a part of it differs from run to run; under faults it is read and written back "+
				"more or less often than without, so a repeat or a loss may hide in it: decode and check it in Finally, or leave it out with props.Query", id))
		}
	}
	if doubts == nil {
		return "", nil
	}
	return slices.Min(doubts), nil
}
