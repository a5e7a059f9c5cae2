package outcome

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Outcome is all that can be observed of a run. Messages and calls stand in
// the order in which they were made.
type Outcome []Record

// A Kind is what a record stands for.
type Kind uint8

// The kinds of record.
const (
	State Kind = iota // a row, or another part of a resource's state
	Message
	Call
	Overwrite // what the calls that overwrite one thing have left there
	DeadLetter
)

// A Record is one row, message or call.
type Record struct {
	Kind Kind
	// Name is that of its table, topic or receiver.
	Name   string
	Fields []Field

	// Repeatable says that several records which are alike count as one.
	Repeatable bool
	// Optional says that a run may lack it, and Spare that a run may have it in excess.
	Optional, Spare bool
	// Superseded marks a state that a later call has overwritten. It only explains a difference.
	Superseded bool
	// The records of one Stream must keep their order, but for two of one Group,
	// or one that is Late. The zero values ask for no order.
	Stream string
	Group  int
	Late   bool

	// Origin is the caller's own note of where the record comes from.
	Origin any
}

// A Field is one named value.
type Field struct{ Name, Value string }

// null stands for nil. The text "NULL" is quoted, to tell it apart.
const null = "NULL"

// Add appends a field. It fails if the value has no form that can be compared.
func (r *Record) Add(name string, value any) error {
	text, err := textOf(value)
	if err != nil {
		return fmt.Errorf("%s cannot be compared as JSON: %w", r.Name, err)
	}
	r.Fields = appendField(r.Fields, name, text)
	return nil
}

// appendField numbers a name that is there already.
func appendField(fields []Field, name, value string) []Field {
	n := 0
	for _, f := range fields {
		if rest, ok := strings.CutPrefix(f.Name, name); ok && (rest == "" || rest[0] == '[') {
			n++
		}
	}
	if n > 0 {
		name += "[" + strconv.Itoa(n) + "]"
	}
	return append(fields, Field{name, value})
}

func textOf(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return null, nil
	case string:
		if v == null {
			return strconv.Quote(v), nil
		}
		return v, nil
	case []byte:
		return textOf(string(v))
	case int64:
		return strconv.FormatInt(v, 10), nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano), nil
	}
	text, err := json.Marshal(value)
	if err == nil && string(text) == "{}" && !strings.HasSuffix(fmt.Sprintf("%+v", value), "{}") && !strings.HasSuffix(fmt.Sprint(value), "[]") {
		err = fmt.Errorf("%T has no exported fields", value)
	}
	if err != nil {
		return "", err
	}
	return scalar(text), nil
}

var seed = maphash.MakeSeed()

func hash[T comparable](v T) uint64 { return maphash.Comparable(seed, v) }

func combine(a, b uint64) uint64 { return hash([2]uint64{a, b}) }

// A set is the records of one kind and name.
type set struct {
	kind Kind
	name string
}

func (r *Record) set() set { return set{r.Kind, r.Name} }

func (r *Record) digest() uint64 {
	h := hash(r.set())
	for _, f := range r.Fields {
		h = combine(h, hash(f))
	}
	return h
}

// Digest is equal for outcomes that are equal to the byte, but for the order of their state.
func (o Outcome) Digest() (sum uint64) {
	var sent uint64
	for i := range o {
		if o[i].Kind == State {
			sum += o[i].digest()
		} else {
			sent = combine(sent, o[i].digest())
		}
	}
	return sum + sent
}

// Rules are what the user has declared about fields. A field goes by its path:
// the record's name, the field's, and those of the parts within it, joined by dots.
type Rules struct {
	// Ignore lists the paths that are left out, with all that lies under them.
	Ignore []string
	// Decode opens the values at these paths.
	Decode map[string]func([]byte) (any, error)
}

func (r *Rules) ignores(path string) bool { return slices.Contains(r.Ignore, path) }

// join returns the path of a part. All items of a list have the same.
func join(path, name string) string {
	if at := strings.LastIndexByte(name, '['); at >= 0 && name[len(name)-1] == ']' {
		if at == 0 {
			return path + "[]"
		}
		name = name[:at]
	}
	if name == "" {
		return path
	}
	return path + "." + name
}

// ShareStreams puts each record that fits into the stream of the pattern's own, unless it is in one.
func (d *Diff) ShareStreams() {
	for i, r := range d.records {
		if r != nil && r.Stream == "" {
			r.Stream = d.pattern.entries[i].Stream
		}
	}
}
