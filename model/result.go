package model

import "fmt"

// A Verdict is the answer of a check. The zero value is [Inconclusive].
type Verdict uint8

// The three verdicts.
const (
	Inconclusive Verdict = iota // neither shown right nor shown wrong
	Held                        // everything that was checked held
	Violated                    // a guarantee broke
)

var verdictNames = [...]string{"inconclusive", "held", "violated"}

// String returns "inconclusive", "held" or "violated".
func (v Verdict) String() string { return verdictNames[v] }

// MarshalText returns the verdict's name.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a verdict's name.
func (v *Verdict) UnmarshalText(text []byte) error {
	for i, name := range verdictNames {
		if name == string(text) {
			*v = Verdict(i)
			return nil
		}
	}
	return fmt.Errorf("unknown verdict %q", text)
}

// A Kind is a way to be wrong.
type Kind string

// Kinds that every history is checked for.
const (
	Lost            Kind = "lost"             // confirmed, and never took effect
	DuplicateEffect Kind = "duplicate-effect" // took effect twice
	OutOfOrder      Kind = "out-of-order"     // took effect before an earlier message of its key
	Phantom         Kind = "phantom"          // arrived though it was never published
)

// Kinds that apply where a subscription's [Terms] declare the guarantee.
const (
	TwoHolders       Kind = "two-holders"       // breaks Exclusive
	StaleAck         Kind = "stale-ack"         // breaks StaleAcksRefused
	AckUndone        Kind = "ack-undone"        // breaks AcksStick
	DuplicateMessage Kind = "duplicate-message" // breaks Dedup
)

// Kinds that only the harness can see, and records as [OpFinding].
const (
	Stuck           Kind = "stuck"            // still there, but does not finish by itself
	WrongDeadLetter Kind = "dead-letter"      // dead-lettered too soon, or never
	Corrupt         Kind = "corrupt"          // arrived with another topic, key or payload
	WrongHeaders    Kind = "wrong-headers"    // arrived with other headers, which breaks KeepsHeaders
	Early           Kind = "early"            // arrived before its delay had passed, which breaks Delays
	NotLinearizable Kind = "not-linearizable" // no order of the calls fits the specification
	WrongState      Kind = "wrong-state"      // matches no fault-free run
	Invariant       Kind = "invariant"        // the user's own check failed
	Panic           Kind = "panic"            // the code under test panicked
)

// A Violation is one broken guarantee.
type Violation struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id,omitempty"`
	Sub  string `json:"sub,omitempty"`
	// Other is the second message involved, if there is one: the one that
	// overtook ID, or whose holder was ignored.
	Other string `json:"other,omitempty"`
	// Detail is the text of a finding.
	Detail string `json:"detail,omitempty"`
	// Events are the positions in the history, from 0 and ascending, that
	// prove the violation.
	Events []int `json:"-"`
}

// A Result is the judgement of one history.
type Result struct {
	Verdict Verdict `json:"verdict"`
	// Reason says why the verdict is inconclusive.
	Reason string `json:"reason,omitempty"`
	// Violations lists the first ones, in the order in which they showed.
	Violations []Violation `json:"violations"`
}
