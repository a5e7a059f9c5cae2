package servicecheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A difference holds the records that one outcome has and another lacks.
type difference struct {
	mask           *mask
	extra, missing []*record
	// repeated holds those of extra that the other outcome has too, but less often.
	repeated []*record
}

func (m *mask) compare(got, want *outcome) difference {
	d := difference{mask: m}
	records, shapes := m.shapes(got)
	wanted, wantedShapes := m.shapes(want)
	matched := make([]bool, len(wanted))
records:
	for i, r := range records {
		for j, shape := range wantedShapes {
			if shape == shapes[i] && !matched[j] {
				matched[j] = true
				continue records
			}
		}
		if d.extra = append(d.extra, r); slices.Contains(wantedShapes, shapes[i]) {
			d.repeated = append(d.repeated, r)
		}
	}
	for j, r := range wanted {
		if !matched[j] {
			d.missing = append(d.missing, r)
		}
	}
	return d
}

// reordered returns a message of got that has gone ahead of one that precedes it in want, or nil.
func (m *mask) reordered(got, want *outcome) *record {
	placeIn := func(r *record) int {
		shape := m.shape(r)
		if at := slices.IndexFunc(want.records, func(old record) bool { return m.shape(&old) == shape }); at >= 0 {
			return want.records[at].place
		}
		return -1
	}
	for i := range got.records {
		later := &got.records[i]
		for j := range got.records[:i] {
			// Messages that look alike all get the place of the first, and so prove nothing.
			if r := &got.records[j]; r.place < later.place && r.kind == publication && r.name == later.name && r.key == later.key {
				if place := placeIn(later); place >= 0 && place < placeIn(r) && m.isUnique(later, want) {
					return r
				}
			}
		}
	}
	return nil
}

// dropsLatest reports whether got is want less some messages or calls, among
// them the latest of its key. Work that sums up or merges items never drops that.
func (m *mask) dropsLatest(got, want *outcome) bool {
	d := m.compare(got, want)
	if len(d.extra) > 0 {
		return false
	}
	later := map[[2]string]bool{}
	for i := range slices.Backward(want.records) {
		r := &want.records[i]
		stream := [2]string{r.name, r.key}
		if (r.kind == publication || r.kind == call) && !r.repeatable && !later[stream] && slices.Contains(d.missing, r) && m.isUnique(r, want) {
			return true
		}
		later[stream] = true
	}
	return false
}

func (m *mask) isUnique(r *record, in *outcome) bool {
	_, shapes := m.shapes(in)
	shape := m.shape(r)
	return !slices.Contains(shapes[slices.Index(shapes, shape)+1:], shape)
}

func firstOf(records []*record, kinds ...recordKind) *record {
	if at := slices.IndexFunc(records, func(r *record) bool { return slices.Contains(kinds, r.kind) }); at >= 0 {
		return records[at]
	}
	return nil
}

// tables returns the words in the names of the observations that differ.
func (d difference) tables() (words string) {
	for _, r := range slices.Concat(d.extra, d.missing) {
		if r.kind == row {
			words += wordsOf(r.name)
		}
	}
	return words
}

const maxLines, maxFields, maxValue = 6, 6, 40

// lines words the difference. other names the outcome that was wanted.
func (d difference) lines(other string) (lines []string) {
	extra, missing := slices.Clone(d.extra), slices.Clone(d.missing)
	if firstOf(slices.Concat(extra, missing), call) != nil { // they say what they left
		isResource := func(r *record) bool { return r.kind == resource }
		extra, missing = slices.DeleteFunc(extra, isResource), slices.DeleteFunc(missing, isResource)
	}
	for _, r := range extra {
		if at, changes := d.counterpart(r, missing, other); at >= 0 && !slices.Contains(d.repeated, r) {
			lines = append(lines, changes)
			missing = slices.Delete(missing, at, at+1)
		} else if slices.Contains(d.repeated, r) {
			lines = append(lines, fmt.Sprintf("%s: once more than %s", d.describe(r, r.fields), other))
		} else {
			lines = append(lines, fmt.Sprintf("%s: not there %s", d.describe(r, r.fields), other))
		}
	}
	for _, r := range missing {
		lines = append(lines, fmt.Sprintf("%s: missing, but there %s", d.describe(r, r.fields), other))
	}
	if len(lines) > maxLines {
		lines = append(lines[:maxLines-1], fmt.Sprintf("and %d more", len(lines)-maxLines+1))
	}
	if len(lines) == 0 {
		lines = append(lines, "generated ids link other records, or messages come in another order, than "+other)
		if ids, _ := d.mask.names(); len(ids) > 0 {
			lines = append(lines, "an attempt may have made a new id after an earlier one was sent or stored; see "+strings.Join(slices.Sorted(slices.Values(ids)), ", "))
		}
	}
	return lines
}

// counterpart finds the record that r most likely is a changed form of, and words the change.
func (d difference) counterpart(r *record, among []*record, other string) (at int, line string) {
	at, best := -1, -1
	for i, old := range among {
		if old.kind != r.kind || old.name != r.name || !slices.EqualFunc(r.fields, old.fields, func(a, b field) bool { return a.name == b.name }) {
			continue
		}
		var same []field
		var changes []string
		for j, f := range r.fields {
			if now, then := d.show(r, f), d.show(old, old.fields[j]); f.value == old.fields[j].value || now == then && d.mask.hides(r, f) != nil {
				same = append(same, f)
			} else {
				changes = append(changes, fmt.Sprintf("%s = %s, but %s %s", f.name, now, then, other))
			}
		}
		if len(same) > best {
			at, best, line = i, len(same), d.describe(r, same)+": "+strings.Join(changes[:min(len(changes), maxFields)], "; ")
		}
	}
	return at, line
}

func (d difference) show(r *record, f field) string {
	if g := d.mask.fields[r.id(f)]; g != nil && !g.stable[f.value] {
		if l, _ := g.leadOf(f.value, r.period); l.future() {
			return within(g.words(f.value), "now +"+strings.TrimSuffix(l.most.Round(time.Minute).String(), "0s"))
		}
	}
	switch g := d.mask.hides(r, f); {
	case g == nil && len(f.value) > maxValue:
		return strings.ToValidUTF8(f.value[:maxValue], "") + "…"
	case g == nil && f.value == "":
		return `""`
	case g == nil:
		return f.value
	case g.term:
		days, _ := daysAhead(f.value, r.began)
		return within(g.words(f.value), fmt.Sprintf("now %+d days", days))
	case g.clock:
		return cmp.Or(g.words(f.value), "a time")
	default:
		return cmp.Or(g.words(f.value), "an id")
	}
}

// within tells a time together with the words, if any, in which it stands.
func within(words, at string) string { return at + prefixed(" in ", words) }

// describe names a record by those of its fields that tell most.
func (d difference) describe(r *record, fields []field) string {
	name := [...]string{row: "", publication: "message on ", call: "", deadLetter: "dead letter of ", resource: ""}[r.kind] + r.name
	var parts []string
	for _, f := range fields {
		hidden := d.mask.hides(r, f) != nil
		switch {
		case r.outside() && f.name == "path" && hidden:
			name += "/…"
		case r.outside() && f.name == "path":
			name += "/" + f.value
		case !hidden && f.value != "" && f.value != "NULL" && !strings.HasSuffix(f.name, ".length") && len(parts) < maxFields:
			parts = append(parts, strings.TrimPrefix(strings.TrimPrefix(f.name, "args."), "payload.")+" = "+d.show(r, f))
		}
	}
	if len(parts) > 0 {
		name += " (" + strings.Join(parts, ", ") + ")"
	}
	return name
}

// address names a call without its arguments.
func (d difference) address(r *record) string {
	return d.describe(r, slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool { return f.name != "path" }))
}
