package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/internal/service/queue"
)

// A Snapshot is a run at one of its rests.
type Snapshot struct {
	outcome.Outcome
	// Writes sums up the writes so far, by their text.
	Writes map[string]Written
	// Attempts counts the calls of handlers, and Sends the first of [Facts.Sent] that it has.
	Attempts, Sends int
	// Lasted is how long after its start the run last did anything that matters.
	Lasted time.Duration
	// Allowance is what its faults excuse.
	Allowance Allowance
	// Trusts is the declaration on which it rests and that nobody has made, or "".
	Trusts string
	// Overdue is a dead letter that got through only when it was sent back a second time, long after the faults.
	Overdue *Unit
}

// snapshot returns the run so far.
func (w *world) snapshot() (*Snapshot, error) {
	s := &Snapshot{}
	var err error
	if s.Outcome, err = w.state(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	l := &w.ledger
	s.Writes, s.Attempts, s.Lasted, s.Allowance = maps.Clone(l.writes), l.attempts, w.activity.lastWork.Sub(w.began), w.allowance()
	s.Outcome, s.Trusts, s.Sends = append(s.Outcome, w.sentRecords()...), l.trusts, len(l.Sent)
	if s.Outcome = slices.DeleteFunc(s.Outcome, func(r outcome.Record) bool { return slices.Contains(w.spec.Ignore, r.Name) }); w.spec.InvariantsOnly {
		s.Outcome = nil
	}
	for _, u := range w.units {
		if !u.IsRequest() && u.State == queue.Failed {
			// A dead letter is known by its payload. Its headers may say why it failed.
			m := u.Message
			m.Headers = nil
			r := newMessage(outcome.DeadLetter, u.Sub.Name, m, 0, !slices.Contains(w.spec.Repeatable, u.Topic))
			r.Repeatable, r.Origin = true, &Sent{By: u, Message: u.Message, Label: u.Label}
			s.Outcome = append(s.Outcome, r)
		}
	}
	return s, nil
}

// state returns the records that are observed.
func (w *world) state() (records outcome.Outcome, err error) {
	for _, part := range w.spec.Parts {
		for _, what := range part.Observe {
			if what.Seam == nil {
				what.Seam = part.Database
			}
			if records, err = w.look(records, what); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

// look appends the records of one observation.
func (w *world) look(records outcome.Outcome, what Observation) (outcome.Outcome, error) {
	if what.View != nil {
		w.mu.Lock()
		v, ok := w.shared[what.Name]
		w.mu.Unlock()
		if !ok {
			return nil, fmt.Errorf("the value %q is observed, but Start does not create it with props.Shared", what.Name)
		}
		r := outcome.Record{Name: what.Name}
		err := r.Add("value", what.View(v))
		return append(records, r), err
	}
	resource, err := w.resources.get(what.Seam)
	if err != nil {
		return nil, err
	}
	name := what.Seam.prefix + what.Name
	rows, err := resource.Records(what.Name)
	if err != nil {
		return records, fmt.Errorf("%q cannot be observed: %w%s", name, err, prefixed("; the schema has ", strings.Join(resource.names(), ", ")))
	}
	for _, row := range rows {
		r := outcome.Record{Name: name, Fields: make([]outcome.Field, 0, len(row))}
		for _, f := range row {
			err = errors.Join(err, r.Add(f.Name, f.Value))
		}
		records = append(records, r)
	}
	return records, err
}

// everything returns what has been sent, and all that the databases have, observed or not.
func (w *world) everything() (records outcome.Outcome) {
	for i, part := range w.spec.Parts {
		for _, name := range w.host.Tables(i) {
			records, _ = w.look(records, Observation{Seam: part.Database, Name: name}) // one that cannot be read only gives no hint
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.ledger.Sent {
		records = append(records, s.Record)
	}
	return records
}

// inspect traces the last effect, and asks Always about it. A live run leaves
// that to its end, since the state would move while it is being read.
func (w *world) inspect() {
	always := w.spec.Always != nil && !w.Eve.IsSet()
	if !always && !w.Traced || w.run.Live() || w.over.Load() {
		return
	}
	w.mu.Lock()
	due := w.ledger.uninspected
	w.mu.Unlock()
	if !due || always && !w.check(w.spec.Always) {
		return
	}
	var state outcome.Outcome
	if w.Traced {
		state, _ = w.state() // a state that is half done is traced when it is committed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ledger.uninspected = false; state != nil {
		w.ledger.States, w.ledger.Writers = append(w.ledger.States, state), append(w.ledger.Writers, w.ledger.writer)
	}
}

func (w *world) checkFinally() {
	for _, invariant := range []func(*State) error{w.spec.Always, w.spec.Finally} {
		if invariant != nil && !w.Eve.IsSet() && w.goesOn() {
			w.check(invariant)
		}
	}
}

// check reports whether the invariant could be asked: not while its database
// would show it a transaction half done.
func (w *world) check(invariant func(*State) error) bool {
	var state State
	w.mu.Lock()
	for _, s := range w.ledger.Sent {
		if s.Record.Kind == outcome.Message {
			state.Published = append(state.Published, s.Message)
		} else {
			state.Effects = append(state.Effects, s.Effect)
		}
	}
	w.mu.Unlock()
	ask := func(database any) {
		defer func() {
			if p := recover(); p != nil {
				w.refuse(fmt.Errorf("an invariant panicked%s: %v", prefixed(" at ", callSite("")), p))
			}
		}()
		state.Database = database
		if err := invariant(&state); err != nil {
			w.find(finding.New(finding.InvariantBroken, "%v", err))
		}
	}
	if w.spec.Parts[0].Database == nil {
		ask(nil)
		return true
	}
	r, err := w.resources.get(w.spec.Parts[0].Database)
	if err == nil {
		err = r.inspect(ask)
	}
	if err != nil && !errors.Is(err, seam.ErrUncommitted) {
		w.refuse(err)
	}
	return err == nil
}
