package host

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// Facts are what the calls of a run have shown, beside its outcome.
type Facts struct {
	// Background says that a goroutine which handles no unit has had an effect,
	// OwnLoop that the service receives messages by itself, and HasShared that it
	// has a shared value, which changes unseen.
	Background, OwnLoop, HasShared bool
	Subscriptions                  []Subscription
	// Receivers lists those that were called, MayFailSteps the names in
	// [Spec.MayFail] that were met, and FailedSteps the calls that met a fault.
	Receivers, MayFailSteps, FailedSteps []string
	LastEffect                           string
	// EffectTimes lists how long after its start the run had effects, each time once.
	EffectTimes []time.Duration
	// Sent holds the messages and calls that took effect, in order.
	Sent []*Sent
	// Repeats holds, for a serial run, those that their id or key made a repeat.
	Repeats []*Sent
	// States holds, for a traced run, the state at first and after each write, and Answers all that was read.
	States  []outcome.Outcome
	Answers [][]byte
	// Writers holds the unit, or nil, that brought each of States about, and CallTimes when its calls began and ended, each time once.
	Writers   []*Unit
	CallTimes []time.Duration
}

// A Subscription is one that the service has named. Its topic is empty if nothing joined it.
type Subscription struct{ Name, Topic string }

// Written sums up the committed writes of one text.
type Written struct {
	// Times counts the writes, and Records what they changed.
	Times, Records int
	// Names are those of the records, and Observed says that one of them is.
	Names    []string
	Observed bool
	// InBackground counts the writes that were made for no unit, and By names who made the last of those.
	InBackground int
	By           string
}

// A chore is an effect of the background that nobody observes, such as the note
// of one more retry. Chores may never end, so of those in a row only the first
// few meet faults, and only some more count as progress.
const choresWithFaults, choresWithProgress = 6, 24

// A ledger notes what the service has done. The world's lock guards it.
type ledger struct {
	w *world
	Facts
	writes   map[string]Written
	refusals []Refusal
	// trusts is the declaration on which the run rests, if it has repeated a call under a key that nobody vouches for.
	trusts string
	// generatedIDs lists those of published messages, in the order in which they were first seen.
	generatedIDs []string
	atBoot       map[string]uint64 // by call: its answer before there was any input
	clock        int               // orders what units do
	effects      int               // counts what a crash cannot take back
	attempts     int
	chores       int   // in a row
	uninspected  bool  // the last effect has been neither traced nor shown to Always
	writer       *Unit // had the last effect
}

func (l *ledger) init(w *world) {
	l.w, l.writes, l.atBoot = w, map[string]Written{}, map[string]uint64{}
}

// Mentions reports whether text, such as a query, has one of names as a word.
func Mentions(text string, names []string) bool {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(word, name) }) {
			return true
		}
	}
	return slices.Contains(names, text)
}

func (l *ledger) observes(names []string) bool {
	return slices.ContainsFunc(l.w.spec.Parts, func(p Part) bool {
		return slices.ContainsFunc(p.Observe, func(o Observation) bool { return Mentions(o.Name, names) })
	})
}

// account notes what a call did, and reports whether that is progress.
func (l *ledger) account(t *turn, res seam.Result) (progress bool) {
	u, what := t.unit(), ""
	if l.w.Traced && len(res.Answer) > 0 {
		l.Answers = append(l.Answers, res.Answer)
	}
	l.traceTime(t)
	// A shared value may have changed in any call.
	if l.w.Traced && (l.HasShared || len(l.States) == 0) {
		l.uninspected, l.writer = true, u
	}
	shows, chore := false, u == nil
	for _, write := range res.Writes {
		sum, ok := l.writes[write.Text]
		if !ok {
			sum = Written{Names: write.Names, Observed: l.observes(write.Names)}
		}
		if sum.Times, sum.Records = sum.Times+1, sum.Records+write.Count; u != nil {
			u.Wrote++
		} else {
			sum.InBackground, sum.By = sum.InBackground+1, t.actor.Name()
		}
		l.writes[write.Text], what, shows, chore = sum, write.Text, shows || sum.Observed, chore && !sum.Observed
	}
	for i := range res.Effects {
		if sent := l.call(t, res.Effects[i]); sent != nil {
			what, shows, chore = sent.Record.Name, true, chore && sent.Record.Repeatable
		}
	}
	if what == "" {
		return false
	}
	chores := l.chores
	if l.touch(u, what, shows, !chore || shows || l.HasShared); chore {
		l.chores = chores + 1
	}
	return l.chores <= choresWithProgress
}

func (l *ledger) traceTime(t *turn) {
	if l.w.Traced && !t.idle {
		l.CallTimes = slices.Compact(append(l.CallTimes, time.Since(l.w.began)))
	}
}

// touch notes an effect of u, which may be nil. One that is no work cannot have changed the outcome.
func (l *ledger) touch(u *Unit, what string, shows, work bool) {
	now := l.tick(work)
	l.LastEffect, l.uninspected, l.chores, l.writer = what, true, 0, u
	if n := len(l.EffectTimes); n == 0 || now.Time > l.EffectTimes[n-1] {
		l.EffectTimes = append(l.EffectTimes, now.Time)
	}
	if u == nil {
		l.Background = true
		return
	}
	if u.First, u.Last = cmp.Or(u.First, now), now; shows {
		u.Shown = cmp.Or(u.Shown, now)
	}
}

// end notes that u has reached its final state, for now.
func (l *ledger) end(u *Unit) { u.Ended = l.tick(true) }

func (l *ledger) tick(work bool) Moment {
	if l.effects, l.clock = l.effects+1, l.clock+1; work {
		l.w.activity.lastWork = time.Now()
	}
	return Moment{l.clock, time.Since(l.w.began)}
}

// call notes an effect, and returns it unless it is a repeat or a heartbeat.
func (l *ledger) call(t *turn, e seam.Effect) *Sent {
	s, err := newCall(e, t.unit())
	if err != nil {
		l.w.refuseLocked(err)
	}
	s.loop, s.cause, s.Unanswered = t.loop, l.w.serial.cause(), t.forGood && t.fault.Class() == chaos.Unknown
	if l.send(s) {
		return s
	}
	if s.First != nil && !e.Repeatable {
		l.trusts = cmp.Or(l.trusts, e.TrustKey)
	}
	return nil
}

// send notes a message or call, and reports whether it counts. Correct code repeats
// itself outside its database, so each id and idempotency key counts once.
func (l *ledger) send(s *Sent) bool {
	if s.By == nil && l.w.Heartbeat != nil && l.w.Heartbeat(&s.Record) {
		return false
	}
	if at := slices.IndexFunc(l.Sent, func(old *Sent) bool { return old.identity == s.identity }); at >= 0 && s.identity != "" {
		if s.First = l.Sent[at]; l.w.serial != nil {
			l.Repeats = append(l.Repeats, s)
		}
		return false
	}
	l.Sent = append(l.Sent, s)
	return true
}
