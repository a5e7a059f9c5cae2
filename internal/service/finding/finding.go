// Package finding names the ways in which a run of a service can be wrong, and
// holds the advice that fits each.
package finding

import (
	"fmt"

	"github.com/ackward-dev/ackward/model"
)

// A Cause says how a run is wrong. It settles the kind of the violation, and the advice.
type Cause uint8

// The causes.
const (
	Mismatch Cause = iota // the outcome is wrong, and no more is known
	LostUpdate
	FailureIgnored
	IDsUnlinked
	HalfDone

	AppliedTwice
	AppliedTwiceDespiteRecord
	AppliedTwiceInBackground
	CalledTwice
	PublishedTwice
	RepeatedPastMidnight

	NotApplied
	NotSentInBackground
	NotTheLatest
	GivenUp
	KeyReused
	IDReused
	ShutOut

	Overtaken
	MessagesSwapped
	CallsSwapped
	StaleOverwrite
	StaleInBackground

	SentForNothing
	SentOnFailure

	KeepsFailing
	NeedsOperator
	Blocked
	NeverReceived
	NeverRests
	KeepsExiting
	TransactionLeftOpen

	ChargedForAStop
	ChargedWhileWaiting

	InvariantBroken
)

// Wrong advice is worse than none, so a cause that may have many remedies has none.
var causes = [...]struct {
	kind   model.Kind
	advice string
}{
	Mismatch:       {model.WrongState, ""},
	LostUpdate:     {model.WrongState, "Two handlers overlapped. Read and write in one statement, or lock what is read (SELECT … FOR UPDATE)."},
	FailureIgnored: {model.WrongState, "A call that fails, or gets a 429 or 5xx, may or may not have acted. Try it again under the same key."},
	IDsUnlinked:    {model.WrongState, "Make an id once, store it, and use the stored one on every attempt."},
	HalfDone:       {model.WrongState, "Commit all of a request's writes, and what it publishes (impl/outbox), in one transaction."},

	AppliedTwice:              {model.DuplicateEffect, "Record the event's id in the same transaction as its effect (impl/inbox)."},
	AppliedTwiceDespiteRecord: {model.DuplicateEffect, ""},
	AppliedTwiceInBackground:  {model.DuplicateEffect, "Mark the work as done in the same transaction as its effect, and only if it is not done yet."},
	CalledTwice:               {model.DuplicateEffect, "Send a key that follows from the event's id, to a receiver that honours it."},
	PublishedTwice:            {model.DuplicateEffect, "Give an event its id once, and repeat that id on every attempt (impl/outbox)."},
	RepeatedPastMidnight:      {model.DuplicateEffect, "Make the key from the event alone, never from the clock, and remember it past midnight."},

	NotApplied:          {model.Lost, "Ack or answer only once the work is committed, and commit with it the event's id (impl/inbox)\nand what it publishes (impl/outbox)."},
	NotSentInBackground: {model.Lost, ""},
	NotTheLatest:        {model.Lost, "Mark as sent only the version that was sent, and only once the receiver has taken it."},
	GivenUp:             {model.Lost, ""},
	KeyReused:           {model.Lost, "Make the key from the event's id, and from what the call is for."},
	IDReused:            {model.Lost, "Make the id from the id of the event that causes it, and from what it says."},
	ShutOut:             {model.Lost, "Record an event's id together with the subscription's name (impl/inbox)."},

	Overtaken:         {model.OutOfOrder, "Keep one message of a key in flight, or have the handler ignore an event older than its state."},
	MessagesSwapped:   {model.OutOfOrder, "Send a key's next message only once the one before is confirmed (impl/outbox)."},
	CallsSwapped:      {model.OutOfOrder, "Make a key's next call only once the one before has succeeded."},
	StaleOverwrite:    {model.OutOfOrder, "Send a version that the receiver checks (If-Match, or Receiver.Versioned), or give the\nhandler a deadline that ends before its lease."},
	StaleInBackground: {model.OutOfOrder, ""},

	SentForNothing: {model.Phantom, "Publish only what has been committed: write the event in the same transaction (impl/outbox)."},
	SentOnFailure:  {model.Phantom, ""},

	KeepsFailing:        {model.Stuck, "Let an attempt finish what an earlier one left half done, and let a dead worker's marks run out."},
	NeedsOperator:       {model.Stuck, "Let a dead worker's marks run out before the message's attempts do."},
	Blocked:             {model.Stuck, "Bound every wait and every retry, and return the error, so that the message can be dead-lettered."},
	NeverReceived:       {model.Stuck, "Keep the consumer loop going after an error, or return that error so that the service starts again."},
	NeverRests:          {model.Stuck, "Bound every retry. If that effect only reports, leave its loop out of Start."},
	KeepsExiting:        {model.Stuck, "Let the service start from whatever state a crash or a failed call can leave."},
	TransactionLeftOpen: {model.Stuck, "End the transaction on every path: defer its Rollback right after Begin."},

	ChargedForAStop:     {model.WrongDeadLetter, "On a stop, close the consumer instead of nacking what it holds."},
	ChargedWhileWaiting: {model.WrongDeadLetter, "Renew the leases of messages that wait, or receive no more than can be handled at once."},

	InvariantBroken: {model.Invariant, ""},
}

// Kind returns the kind of violation that c is.
func (c Cause) Kind() model.Kind { return causes[c].kind }

// Advice returns what mends c, or "".
func (c Cause) Advice() string { return causes[c].advice }

// A Finding is a violation, before it is written into the history.
type Finding struct {
	Cause Cause
	// ID and Sub name the message that it is about, if there is one.
	ID, Sub string
	// Text is a headline, and then details on lines of their own.
	Text string
}

// New returns a finding that is about no one message.
func New(cause Cause, format string, args ...any) *Finding {
	return &Finding{Cause: cause, Text: fmt.Sprintf(format, args...)}
}

// Event returns f as a line of a history.
func (f *Finding) Event() model.Event {
	return model.Event{Op: model.OpFinding, ID: f.ID, Sub: f.Sub, Note: &model.Note{Kind: f.Cause.Kind(), Text: f.Text}}
}
