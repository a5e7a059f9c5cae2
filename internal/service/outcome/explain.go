package outcome

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Pair is a record of an outcome, and the pattern's record of which it is most likely a changed form.
type Pair struct {
	Got, Want *Record
	Changes   []Change
	same      []Field
}

// A Change is one value that differs, in words.
type Change struct {
	Path, Got, Want string
}

// Explain compares got with one of the pattern's own records.
func (p *Pattern) Explain(got, want *Record) Pair { return p.explain(p.entryOf(want), got) }

func (p *Pattern) entryOf(own *Record) *entry {
	return p.entries[slices.IndexFunc(p.entries, func(e *entry) bool { return e.Record == own })]
}

func (p *Pattern) explain(e *entry, got *Record) Pair {
	r := reading{Rules: p.rules, explains: true}
	r.fields(e.root, got.Fields)
	return Pair{got, e.Record, r.changes, r.same}
}

// maxCandidates bounds the records among which a changed one is looked for.
const maxCandidates = 32

// Pairs returns the extra records that are changed forms of missing ones.
func (d *Diff) Pairs() (pairs []Pair) {
	if d.skewed != nil {
		return d.skewed
	}
	missing := slices.Clone(d.Missing[:min(len(d.Missing), maxCandidates)])
	for _, got := range d.Extra {
		var best Pair
		for _, want := range missing {
			if want.set() != got.set() || slices.Contains(d.Repeated, got) {
				continue
			}
			if pair := d.pattern.Explain(got, want); best.Want == nil || len(pair.same) > len(best.same) {
				best = pair
			}
		}
		if best.Want != nil {
			pairs, missing = append(pairs, best), slices.DeleteFunc(missing, func(r *Record) bool { return r == best.Want })
		}
	}
	return pairs
}

// Changes returns the values that differ, and whether the outcome differs in nothing else.
func (d *Diff) Changes() (changes []Change, only bool) {
	pairs := d.Pairs()
	for _, pair := range pairs {
		changes = append(changes, pair.Changes...)
	}
	return changes, len(pairs) > 0 && len(pairs) == len(d.Extra) && len(pairs) == len(d.Missing) && d.Early == nil
}

// Paths returns those of the changes, sorted and each once.
func Paths(changes []Change) (paths []string) {
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

const maxLines, maxFields, maxValue = 6, 6, 40

func shown(text string) string {
	switch {
	case text == absent:
		return "nothing"
	case text == "":
		return `""`
	case isBinary(text):
		text = strings.Trim(strconv.Quote(text), `"`)
	}
	if runes := []rune(text); len(runes) > maxValue {
		text = string(runes[:maxValue]) + "…"
	}
	return strings.ReplaceAll(text, "\n", `\n`)
}

// newChange words two values. Of long ones, it shows the place at which they part.
func newChange(path, got, want string) Change {
	const context = 8
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if from := same - context; from > 0 && (shown(got[:same]) != got[:same] || same > maxValue/2 && max(len(got), len(want)) > maxValue) {
		for from < same && !utf8.RuneStart(got[from]) {
			from++
		}
		got, want = "…"+got[from:], "…"+want[from:]
	}
	return Change{Path: path, Got: shown(got), Want: shown(want)}
}

// Lines words the difference. other names the pattern's run, as "without faults".
func (d *Diff) Lines(other string) (lines []string) {
	pairs := d.Pairs()
	for _, r := range d.Extra {
		if at := slices.IndexFunc(pairs, func(p Pair) bool { return p.Got == r }); at >= 0 {
			lines = append(lines, pairs[at].Line(other))
		} else if slices.Contains(d.Repeated, r) {
			lines = append(lines, fmt.Sprintf("%s: once more than %s", d.Describe(r), other))
		} else {
			lines = append(lines, fmt.Sprintf("%s: not there %s", d.Describe(r), other))
		}
	}
	for _, r := range d.Missing {
		if !slices.ContainsFunc(pairs, func(p Pair) bool { return p.Want == r }) {
			lines = append(lines, fmt.Sprintf("%s: missing, but there %s", d.Describe(r), other))
		}
	}
	if len(lines) > maxLines {
		lines = append(lines[:maxLines-1], fmt.Sprintf("and %d more", len(lines)-maxLines+1))
	}
	switch {
	case len(lines) > 0:
	case d.Early != nil:
		lines = append(lines, d.Describe(d.Early), "came before "+d.Describe(d.Overtaken))
	case d.uneven != "":
		lines = append(lines, fmt.Sprintf("%s: taken together, the values are not what they are %s", d.uneven, other))
	case d.Unlinked:
		lines = append(lines, fmt.Sprintf("generated ids link other records than %s; see %s", other, strings.Join(d.pattern.IDPaths(true), ", ")))
	}
	return lines
}

// Line words the pair's changes.
func (p Pair) Line(other string) string {
	var changes []string
	for _, c := range p.Changes[:min(len(p.Changes), maxFields)] {
		changes = append(changes, fmt.Sprintf("%s = %s, but %s %s", strings.TrimPrefix(c.Path, p.Got.Name+"."), c.Got, c.Want, other))
	}
	return describe(p.Got, p.same) + ": " + strings.Join(changes, "; ")
}

// The fields that a report shows in a way of their own.
const (
	// PathField completes the name of a call.
	PathField = "path"
	// KeyField is a message's key, or a call's idempotency key.
	KeyField = "key"
	// ArgsField holds a call's arguments.
	ArgsField = "args"
	// PayloadField holds a message's payload.
	PayloadField = "payload"
)

// Describe names a record by those of its values that are not generated.
func (d *Diff) Describe(r *Record) string { return describe(r, d.plain(r)) }

// Address names a call without its arguments.
func (d *Diff) Address(r *Record) string {
	return describe(r, slices.DeleteFunc(d.plain(r), func(f Field) bool { return f.Name != join(r.Name, PathField) }))
}

func (d *Diff) plain(r *Record) []Field {
	leaves := d.pattern.rules.Leaves(r)
	for i, leaf := range leaves {
		for _, e := range d.pattern.entries {
			for v := range e.root.leaves {
				if v.path == leaf.Name && v.holes > 0 {
					if _, fits := v.template.match(leaf.Value, nil); fits && len(v.template) > 1 {
						leaves[i].Value = v.template.String()
					} else if fits {
						leaves[i].Value = ""
					}
				}
			}
		}
	}
	return leaves
}

func describe(r *Record, fields []Field) string {
	name := [...]string{Message: "message on ", DeadLetter: "dead letter of "}[r.Kind] + r.Name
	var parts []string
	for _, f := range fields {
		field := strings.TrimPrefix(f.Name, r.Name+".")
		switch {
		case r.Kind != State && field == PathField:
			name += f.Value
		case f.Value != "" && f.Value != null && f.Value != "{}" && len(parts) < maxFields:
			parts = append(parts, strings.TrimPrefix(strings.TrimPrefix(field, ArgsField+"."), PayloadField+".")+" = "+shown(f.Value))
		}
	}
	if len(parts) > 0 {
		name += " (" + strings.Join(parts, ", ") + ")"
	}
	return name
}
