package brokercheck

import (
	"slices"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// A run on a server meets every fault and cannot be shrunk. Which of them bear
// on a violation has to be read from its history.

func isKill(e model.Event) bool { return e.Op == model.OpCrash && e.By == brokerName }

// Focus returns a copy of history without the faults that did not touch the
// messages of v, or that came after it. Events keep their positions.
func Focus(history []model.Event, v model.Violation) []model.Event {
	focused := slices.Clone(history)
	holds := map[string]bool{} // by actor: it has one of the messages in hand
	published := v.ID == ""
	for i, e := range history {
		ours := e.ID != "" && (e.ID == v.ID || e.ID == v.Other) && (e.Sub == "" || e.Sub == v.Sub || v.Sub == "")
		switch {
		case len(v.Events) > 0 && i > slices.Max(v.Events):
			focused[i] = model.Event{Op: model.OpExpire}
		case ours:
			published = true
			holds[e.By] = e.Op != model.OpAck && e.Op != model.OpAcked && e.Op != model.OpNack && e.Op != model.OpConfirm
		case isKill(e), e.Op == model.OpFinding, e.ID == "" && e.By == brokerName && published:
		case e.ID == "" && holds[e.By]:
			holds[e.By] = e.Op == model.OpExpire
		case e.Op == model.OpCrash, e.Op == model.OpStep:
			focused[i] = model.Event{Op: model.OpExpire} // which a story passes over
		default:
			focused[i].Note = nil
		}
	}
	return focused
}

// BlameOnServer is [Blame] for a run on a server. A loss is put down to the
// kill unless the history shows that it happened before or after.
func BlameOnServer(v model.Violation, declared model.Guarantees, history []model.Event) model.Guarantees {
	var faults chaos.Faults
	if kill := slices.IndexFunc(history, isKill); kill >= 0 && !apartFromKill(v, history, kill) {
		faults = chaos.SetOf(chaos.BrokerCrash)
	}
	return Blame(v.Kind, declared, faults)
}

// apartFromKill reports whether a later message of v's key overtook it before
// the kill, or v's message was sent when its subscription worked again.
func apartFromKill(v model.Violation, history []model.Event, kill int) bool {
	sent := map[string]int{} // the position of each message's first publish
	for i, e := range slices.Backward(history) {
		if e.Op == model.OpPublish {
			sent[e.ID] = i
		}
	}
	at, known := sent[v.ID]
	if !known {
		return false
	}
	lost, confirmed, died := history[at], false, false
	for i, e := range history {
		switch {
		case e.ID == v.ID && e.Op == model.OpConfirm && i < kill:
			confirmed = true
		case e.ID == v.ID && e.Op == model.OpDead && e.Sub == v.Sub:
			died = true
		}
	}
	for i, e := range history {
		if e.Op != model.OpEffect || e.Sub != v.Sub {
			continue
		}
		other := sent[e.ID]
		overtook := confirmed && !died && other > at && i < kill && lost.Key != "" && history[other].Key == lost.Key &&
			lost.Delay == 0 && history[other].Delay == 0
		if overtook || other > kill && i < at {
			return true
		}
	}
	return false
}
