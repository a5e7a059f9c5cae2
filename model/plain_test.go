package model_test

import (
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// plainRules is the rules of docs/histories.md, written to be read and not to be
// fast. Every question is a fresh search of the history.
type plainRules struct {
	h      []model.Event
	before func(i, j int) bool
}

const never = -1

func (p plainRules) all(op model.Op, id, sub string) (found []int) {
	for i := range p.h {
		if e := &p.h[i]; e.Op == op && (id == "*" || e.ID == id) && (sub == "*" || e.Sub == sub) {
			found = append(found, i)
		}
	}
	return found
}

func (p plainRules) first(op model.Op, id, sub string) int {
	return append(p.all(op, id, sub), never)[0]
}

func (p plainRules) last(op model.Op, id, sub string) int {
	return slices.Max(append(p.all(op, id, sub), never))
}

func (p plainRules) precedes(i, j int) bool {
	return i != never && i < j && (p.before == nil || p.before(i, j))
}

// terms are what the subscribes before position end have declared.
func (p plainRules) terms(sub string, end int) (t model.Terms) {
	for _, i := range p.all(model.OpSubscribe, "*", sub) {
		if d := p.h[i].Terms; i < end {
			t.Unordered, t.Declared = t.Unordered || d.Unordered, t.Declared|d.Declared
			if d.Effects != model.EffectsIfAny {
				t.Effects = d.Effects
			}
		}
	}
	return t
}

func (p plainRules) effects(id, sub string) []int {
	declared := p.terms(sub, len(p.h)).Effects
	if declared == model.EffectsRecorded || declared == model.EffectsIfAny && p.first(model.OpEffect, "*", sub) != never {
		return p.all(model.OpEffect, id, sub)
	}
	acks := p.all(model.OpAck, id, sub)
	return acks[:min(1, len(acks))]
}

func (p plainRules) effect(id, sub string) int { return append(p.effects(id, sub), never)[0] }

func (p plainRules) copies(id string) int {
	return len(p.all(model.OpPublish, id, "*")) - len(p.all(model.OpRefuse, id, "*"))
}

func (p plainRules) possible(id string) bool {
	return p.first(model.OpPublish, id, "*") != never && (p.copies(id) > 0 || p.first(model.OpConfirm, id, "*") != never)
}

func (p plainRules) delayed(id string) bool {
	return slices.ContainsFunc(p.all(model.OpPublish, id, "*"), func(i int) bool { return p.h[i].Delay > 0 })
}

func (p plainRules) sameKey(a, b string) bool {
	i, j := p.first(model.OpPublish, a, "*"), p.first(model.OpPublish, b, "*")
	return i != never && j != never && p.h[i].Key != "" && p.h[i].Key == p.h[j].Key && p.h[i].Topic == p.h[j].Topic &&
		!p.delayed(a) && !p.delayed(b)
}

// after returns the message that b's publishes bind it to follow.
func (p plainRules) after(b string) (a string) {
	for _, i := range p.all(model.OpPublish, b, "*") {
		past := plainRules{h: p.h[:i]}
		if !past.possible(b) {
			a = p.h[i].After
		} else if p.h[i].After != a && past.first(model.OpConfirm, a, "*") == never {
			a = ""
		}
	}
	return a
}

func (p plainRules) overtook(b, a, sub string) bool {
	waits := p.after(b) == a || p.sameKey(a, b) && p.precedes(p.first(model.OpConfirm, a, "*"), p.first(model.OpPublish, b, "*"))
	if !waits || p.delayed(a) || p.delayed(b) {
		return false
	}
	dead := p.first(model.OpDead, a, sub)
	return p.precedes(p.effect(b, sub), p.effect(a, sub)) && (dead == never || p.precedes(p.effect(b, sub), dead))
}

// claim returns the subscribe that makes sub owed the message.
func (p plainRules) claim(id, sub string) int {
	published := p.first(model.OpPublish, id, "*")
	for _, i := range p.all(model.OpSubscribe, "*", sub) {
		if p.possible(id) && i < published && p.h[i].Topic == p.h[published].Topic {
			return i
		}
	}
	return never
}

func (p plainRules) judge() (model.Verdict, []string) {
	var ids, subs, found []string
	for _, e := range p.h {
		ids, subs = append(ids, e.ID), append(subs, e.Sub)
	}
	slices.Sort(ids)
	slices.Sort(subs)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
	drained, owed, pending := p.last(model.OpDrained, "*", "*"), false, false
	for _, sub := range slices.Compact(subs) {
		for _, id := range ids {
			report := func(kind model.Kind) { found = append(found, fmt.Sprint(kind, " ", id, " ", sub)) }
			settled := p.effect(id, sub) != never
			if !p.possible(id) && (settled || p.first(model.OpDeliver, id, sub) != never || p.first(model.OpEffect, id, sub) != never) {
				report(model.Phantom)
			}
			if len(p.effects(id, sub)) > 1 {
				report(model.DuplicateEffect)
			}
			if settled && !p.terms(sub, len(p.h)).Unordered && slices.ContainsFunc(ids, func(b string) bool { return p.overtook(b, id, sub) }) {
				report(model.OutOfOrder)
			}
			for _, i := range p.all(model.OpFinding, id, sub) {
				report(p.h[i].Note.Kind)
			}
			for _, kind := range p.brokenTurns(id, sub) {
				report(kind)
			}

			published, claim := p.first(model.OpPublish, id, "*"), p.claim(id, sub)
			if claim == never || !settled && !p.precedes(claim, published) {
				continue
			}
			owed = true
			dead, revived := p.last(model.OpDead, id, sub), p.last(model.OpRevive, id, sub)
			switch {
			case settled || p.first(model.OpConfirm, id, "*") == never || p.first(model.OpFinding, id, sub) != never:
			case dead != never && (revived == never || p.precedes(revived, dead)):
			case drained == never, dead == never && p.precedes(drained, published),
				dead != never && (!p.precedes(dead, revived) || p.precedes(drained, max(published, revived))):
				pending = true
			default:
				report(model.Lost)
			}
		}
	}
	slices.Sort(found)
	switch {
	case len(found) > 0:
		return model.Violated, found
	case pending || !owed:
		return model.Inconclusive, nil
	default:
		return model.Held, nil
	}
}

// stands reports whether the hold that began at i still stands at j.
func (p plainRules) stands(i, j int) bool {
	d := p.h[i]
	return d.Op == model.OpDeliver && d.Held && !slices.ContainsFunc(p.h[i:j], func(e model.Event) bool {
		ends := e.Op == model.OpAck || e.Op == model.OpNack || e.Op == model.OpExpire
		return ends && e.Sub == d.Sub && e.Receipt == d.Receipt || e.Op == model.OpCrash && e.By == d.By
	})
}

// brokenTurns applies the declared rules. It takes it that a subscription
// declares them before its first delivery.
func (p plainRules) brokenTurns(id, sub string) (kinds []model.Kind) {
	terms := p.terms(sub, len(p.h))
	has, several := terms.Declared.Has, p.copies(id) > 1
	exempt := several && !has(model.Dedup)
	deliveries, acked := p.all(model.OpDeliver, id, sub), p.first(model.OpAcked, id, sub)
	for _, j := range deliveries {
		if !p.h[j].Held {
			continue
		}
		for i, e := range p.h[:j] {
			if has(model.Exclusive) && e.Sub == sub && p.stands(i, j) &&
				(e.ID == id && !exempt || !terms.Unordered && p.sameKey(e.ID, id) && e.By != p.h[j].By) {
				kinds = append(kinds, model.TwoHolders)
				break
			}
		}
		crashed := slices.ContainsFunc(p.h[deliveries[0]:j], func(e model.Event) bool { return e.Op == model.OpCrash })
		switch {
		case !p.precedes(acked, j):
		case !several && has(model.AcksStick):
			kinds = append(kinds, model.AckUndone)
		case several && has(model.Dedup) && (has(model.AcksStick) || !crashed):
			kinds = append(kinds, model.DuplicateMessage)
		}
	}
	for _, k := range p.all(model.OpAcked, id, sub) {
		of := func(op model.Op) int {
			return slices.IndexFunc(p.h[:k], func(e model.Event) bool { return e.Op == op && e.Sub == sub && e.Receipt == p.h[k].Receipt })
		}
		start, sent := of(model.OpDeliver), of(model.OpAck)
		if has(model.StaleAcksRefused) && !exempt && slices.ContainsFunc(deliveries, func(j int) bool { return p.h[j].Held && start < j && j < sent }) {
			kinds = append(kinds, model.StaleAck)
		}
	}
	return kinds
}
