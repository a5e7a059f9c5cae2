package chaos

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A Fault is one thing that can go wrong at a step. It is one of the constants,
// or comes from [NewFault].
type Fault uint16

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
	HandlerPanic
	RequestRetried
	ConnectionEOF
	ConnectionReset

	builtInCount
)

// A Class says what a fault does to a call, whatever error the caller sees. It
// is zero for a fault that is none of these, such as a crash.
type Class uint8

// The classes.
const (
	Refused Class = iota + 1 // the call failed without acting
	Unknown                  // the call acted, and the caller cannot tell
	Slow                     // the call takes long
	Partial                  // only a part of the call acted
)

type definition struct {
	name, phrase string
	class        Class
}

// Saved schedules hold these names, so a name never changes.
var builtIn = [builtInCount]definition{
	None:  {"none", "", 0},
	Pause: {"pause", "it pauses", 0},

	PublishLost:      {"publish-lost", "the publish is lost", Refused},
	ConfirmLost:      {"confirm-lost", "the confirm is lost", Unknown},
	BatchPartial:     {"batch-partial", "only part of the batch gets through", Partial},
	DeliveryLost:     {"delivery-lost", "the delivery is lost", 0},
	DeliveryDelayed:  {"delivery-delayed", "the delivery is delayed past its lease", Slow},
	DeliveryRepeated: {"delivery-repeated", "the delivery is repeated", 0},
	AckLost:          {"ack-lost", "the ack is lost", 0},
	AckDelayed:       {"ack-delayed", "the ack is delayed past its lease", Slow},
	AckRepeated:      {"ack-repeated", "the ack is sent twice", 0},
	HandlerError:     {"handler-error", "the handler fails", Refused},
	HandlerSlow:      {"handler-slow", "the handler outlasts its lease", Slow},
	HandlerRenews:    {"handler-renews", "the handler is slow and renews its lease", Slow},
	ConsumerCrash:    {"consumer-crash", "the consumer crashes", 0},
	ConsumerLeave:    {"consumer-leave", "the consumer leaves for a while", 0},
	ConsumerJoin:     {"consumer-join", "another consumer joins", 0},
	PublisherCrash:   {"publisher-crash", "the publisher crashes", 0},
	BrokerCrash:      {"broker-crash", "the broker is killed", 0},

	PowerLoss:  {"power-loss", "the power fails", 0},
	TornWrite:  {"torn-write", "the power fails and tears a write", 0},
	SyncFailed: {"sync-failed", "the sync fails", 0},
	DiskFull:   {"disk-full", "the disk is full", Refused},
	BitFlip:    {"bit-flip", "the broker is killed and a stored bit flips", 0},

	BrokerPause: {"broker-pause", "the broker is frozen for a while", Slow},
	NetCut:      {"net-cut", "the connections are cut", 0},
	NetStall:    {"net-stall", "the network stalls", Slow},
	NetDelay:    {"net-delay", "the network is slow", Slow},
	RepliesLost: {"replies-lost", "the broker's replies are lost", Unknown},

	Crash:               {"crash", "the service crashes", 0},
	GracefulStop:        {"graceful-stop", "the service is asked to stop", 0},
	Stall:               {"stall", "it stalls for longer than a lease", Slow},
	CallSlow:            {"call-slow", "the call takes half a lease", Slow},
	ContextEnded:        {"context-ended", "its context ends", 0},
	Outage:              {"outage", "an outage begins", Refused},
	Overtaken:           {"overtaken", "it overtakes an earlier message", 0},
	ConnectionBroken:    {"connection-broken", "the connection breaks", Refused},
	TxConflict:          {"tx-conflict", "the database reports a conflict", Refused},
	CommitReplyLost:     {"commit-reply-lost", "it commits, but the reply is lost", Unknown},
	CallFailed:          {"call-failed", "the call fails", Refused},
	CallReplyLost:       {"call-reply-lost", "it acts, but the reply is lost", Unknown},
	HTTPTooManyRequests: {"http-429", "the answer is 429", Refused},
	HTTPUnavailable:     {"http-503", "the answer is 503", Refused},
	HTTPGatewayTimeout:  {"http-504", "it acts, but the answer is 504", Unknown},
	Midnight:            {"midnight", "midnight passes", 0},
	HandlerPanic:        {"handler-panic", "the handler panics", 0},
	RequestRetried:      {"request-retried", "its caller sends it again", 0},
	ConnectionEOF:       {"connection-eof", "it acts, but the connection ends without an answer", Unknown},
	ConnectionReset:     {"connection-reset", "it acts, but the connection is reset", Unknown},
}

// A registry holds what [NewFault] has defined. It never changes once it is published.
type registry struct {
	// definitions is indexed by the fault's number less builtInCount.
	definitions []definition
	// byName is the order of sets. The numbers would make a search depend on the
	// order in which packages are initialised.
	byName []Fault
}

var (
	defining  sync.Mutex
	published atomic.Pointer[registry]
	// The lines of a schedule that are no moves begin with these, but for "none".
	reservedNames = []string{"none", "target", "input", "end"}
	faultName     = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
)

func defined() registry {
	if r := published.Load(); r != nil {
		return *r
	}
	return registry{}
}

// NewFault defines a fault for a seam to offer, and is meant for a
// package-level variable. It is safe for concurrent use.
//
// The name is words of lower-case letters and digits joined by hyphens, as
// "kv-timeout", and begins with a letter. Saved schedules hold it, so it should
// never change. The phrase is how a story tells the fault, as "the store times out".
//
// The same arguments return the same fault. NewFault panics if an argument is
// malformed, or if the name is known with another phrase or class.
func NewFault(name, phrase string, class Class) Fault {
	switch {
	case !faultName.MatchString(name) || slices.Contains(reservedNames, name):
		panic(fmt.Sprintf("chaos: %q is not a name for a fault, such as %q", name, "kv-timeout"))
	case strings.TrimSpace(phrase) == "" || strings.ContainsAny(phrase, "\r\n"):
		panic(fmt.Sprintf("chaos: fault %s needs a phrase of one line, not %q", name, phrase))
	case class > Partial:
		panic(fmt.Sprintf("chaos: fault %s has the unknown class %d", name, class))
	}
	defining.Lock()
	defer defining.Unlock()
	wanted := definition{name, phrase, class}
	if f, known := faultNamed(name); known {
		if f.definition() != wanted {
			panic(fmt.Sprintf("chaos: fault %s is already defined with another phrase or class, as %q", name, f.Phrase()))
		}
		return f
	}
	r := defined()
	if len(r.definitions) >= math.MaxUint16-int(builtInCount) {
		panic("chaos: too many faults are defined; NewFault is for package-level variables")
	}
	f := builtInCount + Fault(len(r.definitions))
	at, _ := r.search(name)
	published.Store(&registry{append(r.definitions, wanted), slices.Insert(slices.Clone(r.byName), at, f)})
	return f
}

func (r registry) search(name string) (at int, found bool) {
	return slices.BinarySearchFunc(r.byName, name, func(f Fault, name string) int { return strings.Compare(f.String(), name) })
}

func faultNamed(name string) (Fault, bool) {
	for f := Pause; f < builtInCount; f++ {
		if builtIn[f].name == name {
			return f, true
		}
	}
	r := defined()
	if at, found := r.search(name); found {
		return r.byName[at], true
	}
	return None, false
}

func (f Fault) definition() definition {
	if f < builtInCount {
		return builtIn[f]
	}
	if all := defined().definitions; int(f-builtInCount) < len(all) {
		return all[f-builtInCount]
	}
	return definition{name: fmt.Sprintf("Fault(%d)", uint16(f))}
}

// String returns the fault's name in schedules and reports, such as "ack-lost".
func (f Fault) String() string { return f.definition().name }

// Phrase returns the fault as a story tells it, such as "the ack is lost".
func (f Fault) Phrase() string { return f.definition().phrase }

// Class returns what the fault does to a call.
func (f Fault) Class() Class { return f.definition().class }

// MarshalText returns the fault's name.
func (f Fault) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a fault's name.
func (f *Fault) UnmarshalText(text []byte) error {
	named, known := faultNamed(string(text))
	if !known {
		return fmt.Errorf("unknown fault %q", text)
	}
	*f = named
	return nil
}
