package chaos

import (
	"fmt"
	"iter"
	"math/bits"
)

// A Fault is one thing that can go wrong at a step.
type Fault uint8

// The faults. The zero value lets the step go ahead.
const (
	None Fault = iota
	// Pause lets every other ready actor go first. It is a choice of
	// interleaving, and does not count as a fault that fired.
	Pause

	// These befall a broker's clients, or the broker.
	PublishLost
	ConfirmLost
	BatchPartial
	DeliveryLost
	DeliveryDelayed
	DeliveryRepeated
	AckLost
	AckDelayed
	AckRepeated
	HandlerError
	HandlerSlow
	HandlerRenews
	ConsumerCrash
	ConsumerLeave
	ConsumerJoin
	PublisherCrash
	BrokerCrash

	// These befall the simulated disk.
	PowerLoss
	TornWrite
	SyncFailed
	DiskFull
	BitFlip

	// These befall a real server, or the network in front of it.
	BrokerPause
	NetCut
	NetStall
	NetDelay
	RepliesLost

	// These befall a service. Stall is also offered at a broker's yield hook.
	Crash
	GracefulStop
	Stall
	CallSlow
	ContextEnded
	Outage
	Overtaken
	ConnectionBroken
	TxConflict
	CommitReplyLost
	CallFailed
	CallReplyLost
	HTTPTooManyRequests
	HTTPUnavailable
	HTTPGatewayTimeout
	// Midnight is no move: it stands for the runs that begin just before one.
	Midnight

	faultCount
)

// Saved schedules hold these names, so a name never changes.
var faultTable = [faultCount]struct{ name, phrase string }{
	None:  {"none", ""},
	Pause: {"pause", "it pauses"},

	PublishLost:      {"publish-lost", "the publish is lost"},
	ConfirmLost:      {"confirm-lost", "the confirm is lost"},
	BatchPartial:     {"batch-partial", "only part of the batch gets through"},
	DeliveryLost:     {"delivery-lost", "the delivery is lost"},
	DeliveryDelayed:  {"delivery-delayed", "the delivery is delayed past its lease"},
	DeliveryRepeated: {"delivery-repeated", "the delivery is repeated"},
	AckLost:          {"ack-lost", "the ack is lost"},
	AckDelayed:       {"ack-delayed", "the ack is delayed past its lease"},
	AckRepeated:      {"ack-repeated", "the ack is sent twice"},
	HandlerError:     {"handler-error", "the handler fails"},
	HandlerSlow:      {"handler-slow", "the handler outlasts its lease"},
	HandlerRenews:    {"handler-renews", "the handler is slow and renews its lease"},
	ConsumerCrash:    {"consumer-crash", "the consumer crashes"},
	ConsumerLeave:    {"consumer-leave", "the consumer leaves for a while"},
	ConsumerJoin:     {"consumer-join", "another consumer joins"},
	PublisherCrash:   {"publisher-crash", "the publisher crashes"},
	BrokerCrash:      {"broker-crash", "the broker is killed"},

	PowerLoss:  {"power-loss", "the power fails"},
	TornWrite:  {"torn-write", "the power fails and tears a write"},
	SyncFailed: {"sync-failed", "the sync fails"},
	DiskFull:   {"disk-full", "the disk is full"},
	BitFlip:    {"bit-flip", "the broker is killed and a stored bit flips"},

	BrokerPause: {"broker-pause", "the broker is frozen for a while"},
	NetCut:      {"net-cut", "the connections are cut"},
	NetStall:    {"net-stall", "the network stalls"},
	NetDelay:    {"net-delay", "the network is slow"},
	RepliesLost: {"replies-lost", "the broker's replies are lost"},

	Crash:               {"crash", "the service crashes"},
	GracefulStop:        {"graceful-stop", "the service is asked to stop"},
	Stall:               {"stall", "it stalls for longer than a lease"},
	CallSlow:            {"call-slow", "the call takes half a lease"},
	ContextEnded:        {"context-ended", "its context ends"},
	Outage:              {"outage", "an outage begins"},
	Overtaken:           {"overtaken", "it overtakes an earlier message"},
	ConnectionBroken:    {"connection-broken", "the connection breaks"},
	TxConflict:          {"tx-conflict", "the database reports a conflict"},
	CommitReplyLost:     {"commit-reply-lost", "it commits, but the reply is lost"},
	CallFailed:          {"call-failed", "the call fails"},
	CallReplyLost:       {"call-reply-lost", "it acts, but the reply is lost"},
	HTTPTooManyRequests: {"http-429", "the answer is 429"},
	HTTPUnavailable:     {"http-503", "the answer is 503"},
	HTTPGatewayTimeout:  {"http-504", "it acts, but the answer is 504"},
	Midnight:            {"midnight", "midnight passes"},
}

// String returns the fault's name in schedules and reports, such as "ack-lost".
func (f Fault) String() string {
	if f >= faultCount {
		return fmt.Sprintf("Fault(%d)", f)
	}
	return faultTable[f].name
}

// Phrase returns the fault as a story tells it, such as "the ack is lost".
func (f Fault) Phrase() string { return faultTable[f].phrase }

// MarshalText returns the fault's name.
func (f Fault) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a fault's name.
func (f *Fault) UnmarshalText(text []byte) error {
	for known := Pause; known < faultCount; known++ {
		if known.String() == string(text) {
			*f = known
			return nil
		}
	}
	return fmt.Errorf("unknown fault %q", text)
}

// Faults is a set of faults. The zero value is empty.
type Faults uint64

// AllFaults holds every fault but [Pause].
const AllFaults = Faults(1<<faultCount-1) &^ (1<<None | 1<<Pause)

// SetOf returns the set of the given faults.
func SetOf(faults ...Fault) Faults {
	var s Faults
	for _, f := range faults {
		s |= 1 << f
	}
	return s
}

// Has reports whether f is in s.
func (s Faults) Has(f Fault) bool { return s&(1<<f) != 0 }

// Len returns the number of faults in s.
func (s Faults) Len() int { return bits.OnesCount64(uint64(s)) }

// Each yields the members of s in a fixed order.
func (s Faults) Each() iter.Seq[Fault] {
	return func(yield func(Fault) bool) {
		for rest := s; rest != 0; rest &= rest - 1 {
			if !yield(rest.first()) {
				return
			}
		}
	}
}

func (s Faults) first() Fault { return Fault(bits.TrailingZeros64(uint64(s))) }

// Draw turns random bits into a member of s, which is not empty, and a variant of it.
func (s Faults) Draw(random uint64) (f Fault, variant uint32) {
	for range int(uint16(random)) % s.Len() {
		s &= s - 1
	}
	return s.first(), uint32(random >> 48)
}
