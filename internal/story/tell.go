package story

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// maxSteps bounds the story of a long run that nobody shrank.
const maxSteps = 40

// A line is a step in the making.
type line struct {
	Phrase
	event  model.Event // the first that it stands for
	events []int
	proof  bool // it stands for one of the violation's events
	wanted bool // it is about the messages involved
	open   bool // a publish that has no outcome yet
	times  int
}

// Tell returns the story of v, a violation of history. It keeps the steps about
// the messages involved and every fault and crash, and folds bookkeeping away.
func Tell(history []model.Event, v model.Violation) Story {
	t := teller{v: v, last: map[string]*line{}, busy: map[string]bool{}, batch: map[string]bool{}, end: len(history)}
	if n := len(v.Events); n > 0 && v.Events[n-1] < len(history) {
		shown := v.Events[n-1]
		if e := history[shown]; e.Op != model.OpDrained && (e.Op != model.OpFinding || e.Note != nil && e.Note.Kind == model.WrongDeadLetter) {
			t.end = shown
		}
	}
	for i, e := range history {
		t.add(i, e)
	}
	lines := slices.DeleteFunc(t.lines, func(l *line) bool { return !l.wanted && !l.faulty() })
	for _, l := range lines {
		if l.open && l.Fault == "" && t.outcomes && l.event.Delay == 0 {
			l.Tail += " (outcome unknown)"
		}
	}
	lines, strays := t.dropStrays(lines)
	lines, cut := shorten(joinBatches(foldRepeats(lines)))
	cut += strays

	s := outline(v)
	for _, l := range lines {
		if l.times > 1 {
			l.Tail += fmt.Sprintf(" (%d times)", l.times)
		}
		s.Steps = append(s.Steps, Step{Actor: l.Actor, Text: l.Text(), At: l.At, Fault: l.Fault, Events: l.events})
	}
	if cut > 0 {
		s.Details = append(s.Details, fmt.Sprintf("%d steps further from the violation are left out", cut))
	}
	return s
}

func (l *line) faulty() bool { return l.Fault != "" || l.event.Op == model.OpCrash }

// dropStrays takes the faults of other messages, and those that came too late,
// out of a run that has so many that it cannot have been shrunk.
func (t *teller) dropStrays(lines []*line) (kept []*line, cut int) {
	kept = slices.DeleteFunc(slices.Clone(lines), func(l *line) bool {
		return !l.wanted && (l.event.ID != "" || l.events[0] > t.end)
	})
	if cut = len(lines) - len(kept); cut <= maxSteps/4 {
		return lines, 0
	}
	return kept, cut
}

type teller struct {
	Narrator
	v        model.Violation
	end      int // what follows this position cannot have caused v
	lines    []*line
	calls    map[about][]*line // publishes and acks that await their outcome
	last     map[string]*line  // by actor
	busy     map[string]bool   // by actor: it is handling only other messages
	batch    map[string]bool   // by actor: its last event was a delivery
	outcomes bool              // the history records the outcomes of publishes
}

func (t *teller) involves(e model.Event) bool {
	return (t.v.ID == "" || e.ID == "" || e.ID == t.v.ID || e.ID == t.v.Other) &&
		(t.v.Sub == "" || e.Sub == "" || e.Sub == t.v.Sub)
}

func (t *teller) add(i int, e model.Event) {
	l := &line{Phrase: t.Say(e), event: e, events: []int{i}, times: 1}
	_, l.proof = slices.BinarySearch(t.v.Events, i)
	l.wanted = l.proof || i <= t.end && t.involves(e)
	previous := t.last[l.Actor]
	inBatch := t.batch[l.Actor]
	t.batch[l.Actor] = e.Op == model.OpDeliver

	switch e.Op {
	case model.OpDeliver:
		t.busy[l.Actor] = !t.involves(e) && (!inBatch || t.busy[l.Actor])
	case model.OpCrash:
		t.busy[l.Actor] = false
	case model.OpPublish:
		l.open = true
		t.await(about{op: model.OpPublish, id: e.ID}, l)
	case model.OpAck:
		t.await(about{model.OpAck, e.ID, e.Sub, e.Receipt}, l)
	case model.OpConfirm, model.OpRefuse:
		t.outcomes = true
		if call := t.answer(about{op: model.OpPublish, id: e.ID}, l); call != nil {
			if call.open = false; e.Op == model.OpRefuse {
				call.Tail += " (refused)"
			}
			return
		}
	case model.OpAcked:
		if call := t.answer(about{model.OpAck, e.ID, e.Sub, e.Receipt}, l); call != nil {
			if l.proof {
				call.Tail += " (confirmed)"
			}
			return
		}
		l.wanted = l.proof
	case model.OpEffect:
		// The statement that did the work says it better.
		if !l.proof && l.Fault == "" && previous != nil && previous.event.Op == model.OpStep && previous.wanted {
			l.wanted = false
		}
	case model.OpStep:
		if l.Verb == "" {
			if previous != nil && previous.event.Op != model.OpCrash {
				previous.absorb(l)
				return
			}
			if l.Verb = "is hit by a fault"; l.Fault == "" {
				return
			}
		}
		l.wanted = l.wanted && (e.ID != "" || !t.busy[l.Actor])
	case model.OpSubscribe, model.OpExpire, model.OpDrained, model.OpFinding:
		if l.Fault == "" {
			return
		}
	}
	t.lines = append(t.lines, l)
	t.last[l.Actor] = l
}

func (t *teller) await(call about, l *line) {
	if t.calls == nil {
		t.calls = map[about][]*line{}
	}
	t.calls[call] = append(t.calls[call], l)
}

// answer folds an outcome into its call: the actor's latest, since an earlier
// one that is still open was given up.
func (t *teller) answer(call about, outcome *line) *line {
	open := t.calls[call]
	if len(open) == 0 {
		return nil
	}
	i := len(open) - 1
	for j, l := range slices.Backward(open) {
		if l.Actor == outcome.Actor {
			i = j
			break
		}
	}
	l := open[i]
	t.calls[call] = slices.Delete(open, i, i+1)
	l.absorb(outcome)
	return l
}

func (l *line) absorb(other *line) {
	l.events = append(l.events, other.events...)
	l.proof = l.proof || other.proof
	l.wanted = l.wanted || other.proof
	if other.Fault != "" && other.Fault != l.Fault {
		l.Fault = strings.TrimPrefix(l.Fault+"; "+other.Fault, "; ")
	}
}

// foldRepeats counts a run of up to four lines that comes again at once, such
// as a delivery and its nack.
func foldRepeats(lines []*line) []*line {
	var out []*line
	for _, l := range lines {
		out = append(out, l)
		for period := 1; period <= min(4, len(out)/2); period++ {
			once, again := out[len(out)-2*period:len(out)-period], out[len(out)-period:]
			ending := once[0].event.Op == model.OpAck || once[0].event.Op == model.OpNack
			if (period == 1 || !ending) && slices.EqualFunc(once, again, repeats) {
				for i, l := range once {
					l.absorb(again[i])
					l.times++
				}
				out = out[:len(out)-period]
				break
			}
		}
	}
	return out
}

func repeats(a, b *line) bool {
	return a.Actor == b.Actor && a.Text() == b.Text() && a.Fault == b.Fault &&
		!b.proof && b.times == 1 && b.event.Op != model.OpCrash
}

// joinBatches puts the messages of one call on one line.
func joinBatches(lines []*line) []*line {
	const maxBatch = 4
	var out []*line
	size := 0
	for _, l := range lines {
		if size > 0 && size < maxBatch && sameCall(out[len(out)-1], l) {
			out[len(out)-1].ID += ", " + l.ID
			out[len(out)-1].absorb(l)
			size++
			continue
		}
		out, size = append(out, l), 1
	}
	return out
}

func sameCall(a, b *line) bool {
	return a.ID != "" && b.ID != "" && a.event.ID != b.event.ID && a.event.Op == b.event.Op && a.event.Op != model.OpEffect &&
		a.Actor == b.Actor && a.Tail == b.Tail && a.At == b.At && a.Fault == b.Fault && a.times == b.times
}

// shorten keeps the proof and, of the rest, what leads up to it: first the
// steps of the messages involved, then faults.
func shorten(lines []*line) (kept []*line, cut int) {
	if len(lines) <= maxSteps {
		return lines, 0
	}
	end := len(lines)
	for i, l := range lines {
		if l.wanted && l.event.ID != "" {
			end = i + 1
		}
	}
	keep := map[*line]bool{}
	choose := func(from []*line, limit int, ok func(*line) bool) {
		for _, l := range slices.Backward(from) {
			if len(keep) < limit && ok(l) {
				keep[l] = true
			}
		}
	}
	choose(lines, maxSteps, func(l *line) bool { return l.proof })
	choose(lines, maxSteps*3/4, func(l *line) bool { return l.wanted && l.event.ID != "" })
	choose(lines, maxSteps*7/8, func(l *line) bool { return brokerCrash(&l.event) })
	choose(lines[end:min(len(lines), end+3)], maxSteps, (*line).faulty)
	choose(lines[:end], maxSteps, (*line).faulty)
	choose(lines, maxSteps, func(l *line) bool { return l.wanted && !l.faulty() })
	cut = len(lines) - len(keep)
	return slices.DeleteFunc(lines, func(l *line) bool { return !keep[l] }), cut
}
