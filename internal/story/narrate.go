package story

import (
	"cmp"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// Broker is the actor of what a history leaves to the broker.
const Broker = "broker"

// A Narrator puts the events of a history into words. It must be given them in
// order, since what came before says who acts and what is a repeat. The zero
// value is ready to use.
type Narrator struct {
	actors map[about]string
	seen   map[about]bool
}

type about struct {
	op      model.Op
	id, sub string
	receipt uint64
}

// A Phrase is one event in words. Its parts are escaped.
type Phrase struct {
	Actor, Verb, ID, Tail string
	At, Fault             string
}

// Text is the phrase without its actor and notes.
func (p Phrase) Text() string {
	if p.ID == "" {
		return p.Verb + p.Tail
	}
	return p.Verb + " " + p.ID + p.Tail
}

var verbs = map[model.Op]string{
	model.OpPublish: "publishes", model.OpConfirm: "gets the confirm of", model.OpRefuse: "is refused",
	model.OpDeliver: "receives", model.OpEffect: "applies", model.OpAck: "acks", model.OpNack: "nacks",
	model.OpDead: "dead-letters", model.OpRevive: "revives", model.OpAcked: "gets the confirm of its ack of",
	model.OpExpire: "outlives its lease on", model.OpCrash: "crashes", model.OpDrained: "is drained",
}

// Say returns the words for the history's next event.
func (n *Narrator) Say(e model.Event) Phrase {
	if n.seen == nil {
		n.actors, n.seen = map[about]string{}, map[about]bool{}
	}
	note := noteOf(e)
	p := Phrase{Actor: Name(n.actor(e)), Verb: verbs[e.Op], ID: Name(e.ID), At: Name(note.At), Fault: oneLine(note.Fault)}
	switch e.Op {
	case model.OpPublish, model.OpDeliver, model.OpEffect:
		key := about{op: e.Op, id: e.ID, sub: cmp.Or(e.Sub, e.Topic)}
		if n.seen[key] {
			p.Tail = " again"
		}
		n.seen[key] = true
		if e.Delay > 0 {
			p.Tail += " with a delay of " + e.Delay.String()
		}
	case model.OpSubscribe:
		p.Verb, p.ID = "subscribes to "+Name(e.Topic), ""
	case model.OpFinding:
		first, _, _ := strings.Cut(note.Text, "\n")
		p.Verb, p.ID = cmp.Or(oneLine(first), Name(string(note.Kind))), ""
		return p
	}
	switch text := oneLine(note.Text); {
	case e.Op == model.OpStep, e.Op == model.OpCrash && text != "":
		p.Verb, p.ID = text, ""
	case text != "":
		p.Tail += ": " + text
	}
	return p
}

// actor fills in a missing By from the publish or delivery that e belongs to.
func (n *Narrator) actor(e model.Event) string {
	call := about{op: model.OpPublish, id: e.ID}
	latest := about{op: model.OpDeliver, id: e.ID, sub: e.Sub}
	turn := about{op: model.OpDeliver, sub: e.Sub, receipt: e.Receipt}
	switch e.Op {
	case model.OpPublish:
		n.actors[call] = cmp.Or(e.By, "publisher")
		return n.actors[call]
	case model.OpConfirm, model.OpRefuse:
		return cmp.Or(e.By, n.actors[call], "publisher")
	case model.OpDeliver:
		n.actors[latest] = cmp.Or(e.By, e.Sub)
		if e.Receipt != 0 {
			n.actors[turn] = n.actors[latest]
		}
		return n.actors[latest]
	case model.OpEffect, model.OpAck, model.OpNack, model.OpAcked, model.OpExpire, model.OpSubscribe:
		return cmp.Or(e.By, n.actors[turn], n.actors[latest], e.Sub)
	default:
		return cmp.Or(e.By, Broker)
	}
}

func noteOf(e model.Event) model.Note {
	if e.Note == nil {
		return model.Note{}
	}
	return *e.Note
}

// oneLine suits text such as a SQL statement, which is often indented over
// several lines.
func oneLine(s string) string { return Name(strings.Join(strings.Fields(s), " ")) }
