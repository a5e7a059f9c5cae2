package host

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/model"
)

// Sent is a message that the service has published, or a call that has taken
// effect. It is the Origin of the records that stand for it.
type Sent struct {
	// Record says no more than what was sent. A snapshot adds how it is compared.
	Record outcome.Record
	// By is the unit for which it was sent, or nil.
	By *Unit
	// Message and Label are set for a message, and Effect for a call.
	Message model.Message
	Label   string
	Effect  seam.Effect
	// First is the one that it repeats, if any.
	First *Sent
	// Unanswered says that the call failed for good though it had acted.
	Unanswered bool

	// identity is shared by repeats, or empty.
	identity string
	// loop names the function of Go that sent it, if one did, and cause the one key that it can have been for.
	loop, cause string
}

const queryField = "query."

// traceHeader names the attempt that sends a message, as W3C Trace Context defines it, and so is no part of the message.
const traceHeader = "traceparent"

// InQuery reports whether path names a part of a call's query.
func InQuery(path string) bool { return strings.Contains(path, "."+queryField) }

func newMessage(kind outcome.Kind, name string, m model.Message, delay time.Duration, withID bool) outcome.Record {
	r := outcome.Record{Kind: kind, Name: name}
	add := func(name, value string) { r.Fields = append(r.Fields, outcome.Field{Name: name, Value: value}) }
	if withID {
		add("id", m.ID)
	}
	add(outcome.KeyField, m.Key)
	add(outcome.PayloadField, string(m.Payload))
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if !strings.EqualFold(name, traceHeader) {
			add("headers."+name, m.Headers[name])
		}
	}
	if delay > 0 {
		add("delay", delay.String())
	}
	return r
}

func newCall(e seam.Effect, by *Unit) (*Sent, error) {
	s := &Sent{Effect: e, By: by, Record: outcome.Record{Kind: outcome.Call, Name: e.Name, Repeatable: e.Repeatable}}
	r := &s.Record
	path, query, _ := strings.Cut(e.Target, "?")
	if path == "" {
		path = prefixed("/", e.Replaces)
	}
	errs := []error{r.Add(outcome.PathField, path)}
	values, malformed := url.ParseQuery(query)
	if malformed != nil {
		values = url.Values{"": {query}}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		errs = append(errs, r.Add(queryField+name, strings.Join(values[name], ",")))
	}
	if e.Key != "" {
		if s.identity = e.Name + "\x00" + path + "\x00" + e.Key; !e.Repeatable {
			errs = append(errs, r.Add(outcome.KeyField, e.Key))
		}
	}
	return s, errors.Join(append(errs, r.Add(outcome.ArgsField, e.Args))...)
}

// sentRecords returns what has been sent, with the rules by which each is compared. The caller holds mu.
func (w *world) sentRecords() (records outcome.Outcome) {
	late := slices.ContainsFunc(w.units, func(u *Unit) bool { return u.Revived })
	things := map[string][]*Sent{}
	for _, s := range w.ledger.Sent {
		if s.Effect.Replaces != "" {
			things[w.thing(s)] = append(things[w.thing(s)], s)
		}
	}
	for _, s := range w.ledger.Sent {
		r := s.Record
		if r.Origin = s; r.Kind == outcome.Message {
			w.placeMessage(&r, s)
			records = append(records, r)
			continue
		}
		w.placeCall(&r, s)
		r.Late = late // a message that comes back from the dead letters makes its calls late
		switch calls := things[w.thing(s)]; {
		case calls == nil:
			records = append(records, r)
		case s.Effect.Versioned || w.Versioned[r.Name]:
			// The receiver keeps the newest, whichever lands last, so an older one may be skipped.
			r.Optional = r.Repeatable && !s.Effect.Merges && s != calls[len(calls)-1]
			records = append(records, r)
		default:
			if !r.Repeatable {
				records = append(records, r)
			}
			records = append(records, overwrites(r, s, calls)...)
		}
	}
	return records
}

// thing names what a call overwrites. A part of its query that is new each time, as a signature is, names nothing.
func (w *world) thing(s *Sent) string {
	name := s.Effect.Replaces
	for _, f := range s.Record.Fields {
		if name != "" && strings.HasPrefix(f.Name, queryField) && !w.Generated[s.Record.Name+"."+f.Name] {
			name += "\x00" + f.Name + "=" + f.Value
		}
	}
	return name
}

// overwrites returns the states of a thing that stand at the place of s, one of
// the calls on it. The last stands where its unit first wrote to the thing, since
// a repeat is no later call.
func overwrites(placed outcome.Record, s *Sent, calls []*Sent) (states []outcome.Record) {
	last := calls[len(calls)-1]
	stateAfter := func(call *Sent) outcome.Record {
		r := placed
		r.Kind, r.Name, r.Repeatable, r.Origin = outcome.Overwrite, call.Record.Name, false, call
		r.Fields = slices.DeleteFunc(slices.Clone(call.Record.Fields), func(f outcome.Field) bool { return f.Name == outcome.KeyField })
		args := &r.Fields[len(r.Fields)-1].Value
		for _, earlier := range calls[:slices.Index(calls, call)+1] {
			if own := earlier.Record.Fields[len(earlier.Record.Fields)-1].Value; earlier.Effect.Merges && earlier != calls[0] {
				*args = outcome.Merge(*args, own)
			} else {
				*args = own
			}
		}
		return r
	}
	if s != last {
		passing := stateAfter(s)
		passing.Superseded, passing.Stream = true, ""
		states = append(states, passing)
	}
	if s == calls[slices.IndexFunc(calls, func(c *Sent) bool { return c == last || c.By != nil && c.By.Identity() == identityOf(last.By) })] {
		states = append(states, stateAfter(last))
	}
	return states
}

func identityOf(u *Unit) string {
	if u == nil {
		return ""
	}
	return u.Identity()
}

func (w *world) placeMessage(r *outcome.Record, s *Sent) {
	m := &s.Message
	if m.Key != "" && !r.Repeatable && !w.spec.Queue.Unordered && r.Fields[len(r.Fields)-1].Name != "delay" {
		r.Stream = m.Topic + "\x00" + m.Key
	}
	// One more message that the service itself consumes is followed, and judged by its
	// end. That would be blind where, without faults, consuming it shows nowhere.
	shows := func(u *Unit) bool {
		return u.Topic == m.Topic && u.Item == 0 && (u.Shown.Count > 0 || w.ledger.HasShared)
	}
	r.Spare = slices.Contains(w.spec.Alerts, m.Topic) || w.queue.Serves(m.Topic) && (w.serial == nil || slices.ContainsFunc(w.units, shows))
}

// placeCall puts a call in order with the others for its key and receiver. Nothing
// could keep those of one unit in order, nor those of two subscriptions or loops.
func (w *world) placeCall(r *outcome.Record, s *Sent) {
	e := &s.Effect
	r.Spare = slices.ContainsFunc(w.spec.Alerts, func(name string) bool { return name == e.Receiver || name == e.Name+r.Fields[0].Value })
	if w.serial == nil || e.Unordered || e.Versioned || e.Condition != "" {
		return // only the order of a serial run is asked for
	}
	var key, sender string
	if s.By != nil {
		key, sender, r.Group = s.By.Key, "subscription "+s.By.SubName(), 1+slices.Index(w.units, s.By)
	}
	if s.By == nil {
		key, sender = s.cause, s.loop
	}
	if key != "" && (s.By == nil || !s.By.Delayed) {
		r.Stream = strings.Join([]string{cmp.Or(e.Receiver, e.Name), sender, key}, "\x00")
	}
}
