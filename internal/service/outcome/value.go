package outcome

import (
	"slices"
	"strings"
)

// A value is the pattern of one field, or of a whole record.
type value struct {
	path string
	// text is the value in the run from which it was learnt.
	text    string
	ignored bool
	// holes counts those within it.
	holes int

	// It has a template, or else parts, into which format takes it.
	template template
	format   format
	parts    []part
	// rest stands for the parts whose names are generated. It is nil for a leaf.
	rest *value
}

type part struct {
	name string
	*value
	// optional says that the format leaves it out when it is empty or zero.
	optional bool
}

// absent stands for a part that a value lacks.
const absent = "\x00absent"

// A learner makes the values of one pattern.
type learner struct {
	*Rules
	err error
}

func (l *learner) value(path, text string, others []variant, decoded bool) *value {
	v := &value{path: path, text: text, ignored: l.ignores(path)}
	if v.ignored {
		return v
	}
	try := formats
	if own := l.decoder(path, &l.err); own != nil && !decoded {
		try, decoded = []format{own}, true
	}
formats:
	for _, f := range try {
		parts, ok := f(text)
		if !ok || len(parts) == 0 && !slices.ContainsFunc(others, func(o variant) bool { return o.text != text }) {
			continue
		}
		split := make([]fieldSample, len(others))
		for i, other := range others {
			if split[i] = (fieldSample{parts, other.source}); other.text != text {
				if split[i].fields, ok = f(other.text); !ok {
					continue formats
				}
			}
		}
		v.format = f
		l.split(v, parts, split, decoded)
		return v
	}
	v.setTemplate(others)
	return v
}

func (v *value) setTemplate(others []variant) {
	if v.template = (template{{text: v.text}}); slices.ContainsFunc(others, func(o variant) bool { return o.text != v.text }) {
		v.template = learnTemplate(v.text, others)
	}
	for _, p := range v.template {
		if p.source != 0 {
			v.holes++
		}
	}
}

type fieldSample struct {
	fields []Field
	source Source
}

// find returns the value of that name, which is most likely at index at.
func find(fields []Field, name string, at int) (string, bool) {
	if at >= len(fields) || fields[at].Name != name {
		if at = slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); at < 0 {
			return "", false
		}
	}
	return fields[at].Value, true
}

// split gives v its parts. Where all samples have as many, a name that some lack
// is generated. Where they have not, it is left out of some for being empty.
func (l *learner) split(v *value, own []Field, others []fieldSample, decoded bool) {
	asMany := !slices.ContainsFunc(others, func(o fieldSample) bool { return len(o.fields) != len(own) })
	all := own
	if !asMany {
		all = slices.Clone(own)
		for _, other := range others {
			for i, f := range other.fields {
				if _, ok := find(all, f.Name, i); !ok {
					all = append(all, Field{Name: f.Name})
				}
			}
		}
	}
	variants := make([]variant, len(others))
	for i, f := range all {
		optional := i >= len(own)
		for j, other := range others {
			text, ok := find(other.fields, f.Name, i)
			variants[j], optional = variant{text, other.source}, optional || !ok
		}
		if !optional || !asMany {
			p := part{f.Name, l.value(join(v.path, f.Name), f.Value, variants, decoded && f.Name == ""), optional}
			v.parts, v.holes = append(v.parts, p), v.holes+p.holes
		}
	}
	v.rest = &value{path: v.path, text: v.leftOver(own, l.Rules)}
	for j, other := range others {
		variants[j].text = v.leftOver(other.fields, l.Rules)
	}
	v.rest.setTemplate(variants)
	v.holes += v.rest.holes
}

// leftOver returns, as one text, the fields for which v has no part. They are
// in the order of their values, since a generated name cannot order them.
func (v *value) leftOver(fields []Field, rules *Rules) string {
	var rest []string
	for i, f := range fields {
		if (i >= len(v.parts) || v.parts[i].name != f.Name) && !slices.ContainsFunc(v.parts, func(p part) bool { return p.name == f.Name }) &&
			!rules.ignores(join(v.path, f.Name)) {
			rest = append(rest, f.Value+" as "+f.Name)
		}
	}
	slices.Sort(rest)
	return strings.Join(rest, " and ")
}

// A reading is one attempt to fit a record to a value.
type reading struct {
	*Rules
	// fill holds what stands in the holes.
	fill []string
	// If explains is set, the reading goes on past a misfit, and lists what differs and what does not.
	explains bool
	changes  []Change
	same     []Field
}

func (r *reading) value(v *value, text string) (ok bool) {
	switch {
	case v.ignored, v.holes == 0 && text == v.text && !r.explains:
		return true
	case v.format != nil:
		if fields, ok := v.format(text); ok {
			return r.fields(v, fields)
		}
	case text != absent:
		r.fill, ok = v.template.match(text, r.fill)
	}
	switch {
	case !r.explains:
	case !ok:
		r.changes = append(r.changes, newChange(v.path, text, v.String()))
	case v.holes == 0:
		r.same = append(r.same, Field{v.path, text})
	}
	return ok
}

func (r *reading) fields(v *value, fields []Field) bool {
	ok := true
	for i, p := range v.parts {
		text, found := find(fields, p.name, i)
		if !found && !p.optional {
			text = absent
		}
		if ok = r.value(p.value, text) && ok; !ok && !r.explains {
			return false
		}
	}
	if v.rest.holes > 0 || !r.explains {
		return r.value(v.rest, v.leftOver(fields, r.Rules)) && ok
	}
	for _, f := range fields {
		if v.leftOver([]Field{f}, r.Rules) != "" {
			r.changes, ok = append(r.changes, newChange(join(v.path, f.Name), f.Value, absent)), false
		}
	}
	return ok
}

// leaves yields the values within v that have a template, in the order of their holes.
func (v *value) leaves(yield func(*value) bool) {
	v.eachLeaf(yield)
}

func (v *value) eachLeaf(yield func(*value) bool) bool {
	if v.rest == nil {
		return yield(v)
	}
	return !slices.ContainsFunc(v.parts, func(p part) bool { return !p.eachLeaf(yield) }) && yield(v.rest)
}

// String words the value for a report.
func (v *value) String() string {
	if len(v.template) == 1 && v.holes == 1 {
		if v.template[0].source.isID() {
			return "an id"
		}
		return "a time"
	}
	if v.template == nil {
		return v.text
	}
	return v.template.String()
}
