package servicecheck

import (
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// Findings that have a remedy of their own hold these words.
const (
	needsNoFault    = "this needs no fault"
	needsKey        = "an effect outside the database happens once only if its receiver honours an idempotency key"
	underTwoIDs     = "under two ids"
	aheadOfItsKey   = "ahead of an earlier message with key"
	changedPlaces   = "reached their receiver in the wrong order"
	oneKeyForTwo    = "sent two different calls under one idempotency key"
	firstTakesAll   = "whichever subscription comes first shuts the other out"
	goesOnFailing   = "goes on failing after the faults have ended"
	overwritesNewer = "and overwrote what a later call had left"
	onlyAtMidnight  = "this happens only if the repeat comes on another day or in another hour"
	oneIDForTwo     = "published two different messages under one id"
	keepsExiting    = "the service exits again and again"
	neverIdle       = "its last effect was"
	neverTheLatest  = "but never with the latest state"
	inBackground    = "as its background work does without faults"
)

// The first that fits applies. Where none does, a broker's remedy suits a service too.
var remedies = []struct {
	kind          model.Kind
	words, remedy string
}{
	{model.Invariant, needsNoFault, ""},
	{model.DuplicateEffect, onlyAtMidnight, "Make the key from the event alone, never from the clock, and remember it past midnight."},
	{model.OutOfOrder, overwritesNewer, "Send a version that the receiver checks (If-Match, or Receiver.Versioned), or give the\nhandler a deadline that ends before its lease."},
	{model.Lost, neverTheLatest, "Mark as sent only the version that was sent, and only once the receiver has taken it."},
	{model.Lost, oneIDForTwo, "Make the id from the id of the event that causes it, and from what it says."},
	{model.DuplicateEffect, needsKey, "Send a key that follows from the event's id, to a receiver that honours it."},
	{model.DuplicateEffect, underTwoIDs, "Give an event its id once, and repeat that id on every attempt (impl/outbox)."},
	{model.OutOfOrder, aheadOfItsKey, "Send a key's next message only once the one before is confirmed (impl/outbox)."},
	{model.OutOfOrder, changedPlaces, "Make a key's next call only once the one before has succeeded. If the receiver does not\nmind, or refuses a call that comes too early, say so with Receiver.Unordered."},
	{model.Lost, inBackground, "Keep what is to be sent until its confirm, and look for all that is unsent, not only the newest (impl/outbox)."},
	{model.Lost, oneKeyForTwo, "Make the key from the event's id, and from what the call is for."},
	{model.Lost, firstTakesAll, "Record an event's id together with the subscription's name (impl/inbox)."},
	{model.Lost, "", "Ack or answer only once the work is committed, and commit with it the event's id (impl/inbox)\nand what it publishes (impl/outbox)."},
	{model.Phantom, "", "Publish only what has been committed: write the event in the same transaction (impl/outbox)."},
	{model.Stuck, errOpenTransaction.Error(), "End the transaction on every path: defer its Rollback right after Begin."},
	{model.Stuck, neverIdle, "Bound every retry. If that effect is a heartbeat, mark its receiver or call Repeatable,\nor leave its loop out of Start."},
	{model.Stuck, keepsExiting, "Let the service start from whatever state a crash or a failed call can leave."},
	{model.Stuck, goesOnFailing, "Let an attempt finish what an earlier one left half done, and let a dead worker's marks run out."},
	{model.Stuck, "", "Bound every wait and every retry, and return the error, so that the message can be dead-lettered."},
	{model.WrongDeadLetter, "", "Renew the leases of messages that wait, and on a stop close the consumer instead of nacking."},
}

var failingCalls = chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost, chaos.HTTPTooManyRequests, chaos.HTTPUnavailable, chaos.HTTPGatewayTimeout, chaos.Outage)

// Retell implements [search.Reteller].
func (*System) Retell(st *story.Story, f *search.Failure[Input]) {
	v := f.Result.Violations[0]
	for _, r := range slices.Backward(remedies) {
		if r.kind == v.Kind && strings.Contains(v.Detail, r.words) {
			st.Remedy = r.remedy
		}
	}
	if v.Kind == model.WrongState && len(f.Moves) > 0 && !slices.ContainsFunc(f.Moves, func(m chaos.Move) bool { return m.Fault != chaos.Pause }) {
		st.Remedy = "Two handlers overlapped. Read and write in one statement, or lock what is read (SELECT … FOR UPDATE)."
	}
	onlyCallsFail := !slices.ContainsFunc(f.Moves, func(m chaos.Move) bool { return m.Op != chaos.OpCall || !failingCalls.Has(m.Fault) })
	acksAnyway := slices.ContainsFunc(f.History, func(e model.Event) bool { return e.Op == model.OpAck }) &&
		!slices.ContainsFunc(f.History, func(e model.Event) bool { return e.Op == model.OpNack })
	if (v.Kind == model.WrongState || v.Kind == model.Lost) && len(f.Moves) > 0 && onlyCallsFail && acksAnyway {
		st.Remedy = "A call that fails, or gets a 429 or 5xx, may or may not have acted. Try it again under the same key."
	}
	if f.Replays { // its input has been shrunk, so every message has a part in it
		v.ID = ""
		st.Steps = story.Tell(f.History, v).Steps
	}
	st.Steps = joinCommits(st.Steps[:ending(st.Steps, f.History, v.Kind)], f.History)
}

// joinCommits tells a commit and the ack that follows it on one line, unless a
// fault or another actor comes between them.
func joinCommits(steps []story.Step, history []model.Event) (joined []story.Step) {
	for _, step := range steps {
		if n := len(joined) - 1; n >= 0 && history[step.Events[0]].Op == model.OpAck {
			if last := joined[n]; last.Actor == step.Actor && last.Fault == "" && strings.EqualFold(last.Text, "COMMIT") {
				step.Text, step.Events, joined = "commits, and "+step.Text, slices.Concat(last.Events, step.Events), joined[:n]
			}
		}
		joined = append(joined, step)
	}
	return joined
}

// ending returns how many steps it takes for the violation to show.
func ending(steps []story.Step, history []model.Event, kind model.Kind) int {
	for i, step := range slices.Backward(steps) {
		op := history[step.Events[0]].Op
		shows := true
		switch kind {
		case model.WrongDeadLetter:
			shows = op == model.OpDead
		case model.DuplicateEffect:
			repeats := slices.ContainsFunc(steps[:i], func(earlier story.Step) bool { return earlier.Text == step.Text })
			shows = op == model.OpPublish || op == model.OpDeliver || op == model.OpStep && (repeats || strings.EqualFold(step.Text, "COMMIT"))
		}
		if shows || step.Fault != "" {
			if op == model.OpDeliver { // no step repeats, so all that follows may matter
				break
			}
			return i + 1
		}
	}
	return len(steps)
}
