package story

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// A wording is what is said about one kind of violation. In headline and
// detail, {id}, {other} and {sub} stand for the fields of the violation.
type wording struct {
	label, headline, detail, remedy string
	// mark labels the last event of the proof, and cause the one before.
	mark, cause string
}

var wordings = map[model.Kind]wording{
	model.Lost: {
		label: "lost", headline: "{id} was confirmed but never took effect in {sub}", mark: "never took effect", cause: "owed from here",
		remedy: "Confirm a publish only once it is stored, and ack a message only once its effect is durable.",
	},
	model.DuplicateEffect: {
		label: "duplicate effect", headline: "{sub} applied {id} twice", mark: "applied twice", cause: "the first time",
		remedy: "Record the event's id in the same transaction as its effect (impl/inbox).",
	},
	model.OutOfOrder: {
		label: "out of order", headline: "{other} took effect before {id} in {sub}", mark: "was overtaken", cause: "too early",
		detail: "{id} was published first, with the same key",
		remedy: "Keep one message of a key in flight, or have the handler ignore an event older than its state.",
	},
	model.Phantom: {
		label: "phantom", headline: "{id} reached {sub} though no publish of it can have succeeded", mark: "never published",
		remedy: "Call a publish refused only if it stored nothing, and publish only what has been committed.",
	},
	model.TwoHolders: {
		label: "two holders", headline: "{sub} got {id} while {other} was still held", mark: "has a second holder", cause: "still held",
		remedy: "Hand out a message, or the next of its key, only once the turn before has ended.",
	},
	model.StaleAck: {
		label: "stale ack", headline: "an ack of {id} in {sub} was confirmed after it had been delivered again", mark: "acked out of turn", cause: "its turn is over",
		remedy: "Give each delivery its own receipt, and refuse an ack whose receipt is not the latest.",
	},
	model.AckUndone: {
		label: "ack undone", headline: "{id} came back to {sub} after its ack was confirmed", mark: "came back", cause: "done with",
		remedy: "Make an ack durable before confirming it, or do not declare that acks stick.",
	},
	model.DuplicateMessage: {
		label: "duplicate message", headline: "{sub} got a second copy of {id} despite dedup by id", mark: "stored twice", cause: "done with",
		remedy: "Store the ids of the dedup window with the messages, so that they outlive an ack and a restart.",
	},
	model.Stuck: {
		label: "stuck", headline: "{id} does not finish in {sub}", mark: "stuck",
		remedy: "Let work resume by itself: wake a waiting consumer whenever a message becomes ready, and bound every wait.",
	},
	model.WrongDeadLetter: {
		label: "dead letter", headline: "{id} was dead-lettered in {sub} too soon, or never", mark: "wrong dead letter",
		remedy: "Count only attempts that reached the handler, and dead-letter exactly when they run out.",
	},
	model.Corrupt: {
		label: "corrupt", headline: "{id} reached {sub} changed", mark: "changed",
		remedy: "Copy a buffer before reusing it, and checksum what is stored.",
	},
	model.WrongHeaders: {
		label: "wrong headers", headline: "{id} reached {sub} with other headers than it was published with", mark: "has other headers",
		remedy: "Store each message's own headers with it, byte for byte, and carry them wherever the message goes.",
	},
	model.Early: {
		label: "early", headline: "{id} reached {sub} before its delay had passed", mark: "came early",
		remedy: "Store the time at which a message is due with the message, round it up, and check it on every way to a consumer.",
	},
	model.NotLinearizable: {
		label: "not linearizable", headline: "no order of the calls fits a queue", mark: "fits no order",
		remedy: "Make each call take effect at one instant between its start and its return.",
	},
	model.WrongState: {
		label: "wrong state", headline: "the outcome matches no run without faults", mark: "wrong state",
		remedy: "Commit a handler's writes, the event's id (impl/inbox) and what it publishes (impl/outbox) together.",
	},
	model.Invariant: {
		label: "invariant", headline: "a check of the service's own failed", mark: "check failed",
		remedy: "Make the steps that the check depends on one transaction, or safe to repeat and to interleave.",
	},
	model.Panic: {
		label: "panic", headline: "the code under test panicked", mark: "panic",
		remedy: "Handle the error or the repeated message that led here.",
	},
}

func wordingOf(kind model.Kind) wording {
	if w, ok := wordings[kind]; ok {
		return w
	}
	name := Name(string(kind))
	return wording{label: name, headline: "a check failed", mark: name}
}

// Marks returns a few words each for the last event of v's proof and, if it
// helps, for the one before.
func Marks(v model.Violation) (last, before string) {
	w := wordingOf(v.Kind)
	if v.Detail != "" || v.ID == "" {
		return w.label, ""
	}
	return Name(v.ID) + " " + w.mark, w.cause
}

// Headline says in one line what went wrong.
func Headline(v model.Violation) string { return outline(v).Headline }

// outline is a story without its steps.
func outline(v model.Violation) Story {
	w := wordingOf(v.Kind)
	fill := strings.NewReplacer(
		"{id}", Name(cmp.Or(v.ID, "a message")),
		"{other}", Name(cmp.Or(v.Other, "it")),
		"{sub}", Name(cmp.Or(v.Sub, "a subscription")),
	).Replace
	lines := []string{fill(w.headline)}
	if detail := strings.TrimSpace(v.Detail); detail != "" {
		lines = strings.Split(detail, "\n")
	} else if w.detail != "" {
		lines = append(lines, fill(w.detail))
	}
	return Story{Headline: fmt.Sprintf("%s: %s", w.label, Escape(lines[0])), Details: lines[1:], Remedy: w.remedy}
}
