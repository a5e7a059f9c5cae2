package bench

import (
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Result is what one target did under one load.
type Result struct {
	Broker     string `json:"broker"`
	Durability string `json:"durability,omitempty"`
	// Load has its defaults filled in.
	Load Load `json:"load"`
	// Result is the verdict on all rounds. The first that does not hold is the last.
	model.Result
	// Checked and NotChecked name what the verdict covers and what it does not.
	Checked    []string `json:"checked"`
	NotChecked []string `json:"not_checked"`

	// Messages counts the distinct ones that every subscription acked, in all
	// rounds, warm-up and drain included.
	Messages int64 `json:"messages"`
	// Redeliveries counts deliveries beyond one for each message and subscription.
	Redeliveries int64 `json:"redeliveries"`
	// Errors counts the calls that failed and were tried again.
	Errors int64 `json:"errors"`

	// Speed is nil unless the verdict is held.
	*Speed
}

// Speed has the figures of a run that held. Rates count distinct messages that
// were published, and delivered to and acked by every subscription.
type Speed struct {
	// MsgsPerSec is the median of Rounds.
	MsgsPerSec float64 `json:"msgs_per_sec"`
	// Rounds has the rate of each round, in order.
	Rounds []float64 `json:"rounds"`
	// Limit says what kept the rate from being higher, in most rounds.
	Limit Limit `json:"limit"`

	// Confirm is the time from sending until Publish returned, and EndToEnd until
	// Ack did. In an open loop both count from when the message was due.
	Confirm  Latency `json:"confirm"`
	EndToEnd Latency `json:"end_to_end"`
	// TimedOneIn says how many messages stand behind each sample, at most.
	TimedOneIn int64 `json:"timed_one_in"`
	// SendLag is how late an idle publisher woke in an open loop: the share of
	// both latencies that is the load generator's own.
	SendLag Latency `json:"send_lag,omitzero"`
	// Unsent counts the messages that were due in an open loop and never sent.
	// They are in both latencies with the time that they had waited by the end.
	Unsent int64 `json:"unsent,omitempty"`

	// MaxBacklog is the most messages seen confirmed and not yet acked.
	MaxBacklog int64 `json:"max_backlog"`
	// AllocsPerMsg counts the heap allocations of this whole process.
	AllocsPerMsg float64 `json:"allocs_per_msg"`
	// FillPerSec is the rate at which a [Load.Backlog] was published.
	FillPerSec float64 `json:"fill_per_sec,omitempty"`
	// Restart is the time from a [Load.Kill] until the broker was back, Resume until
	// a message sent after that was acked, and Recovery until every timed message
	// from before it was too, which can take a lease.
	Restart  time.Duration `json:"restart_ns,omitempty"`
	Resume   time.Duration `json:"resume_ns,omitempty"`
	Recovery time.Duration `json:"recovery_ns,omitempty"`

	// Timeline has the measured spans of the rounds, end to end.
	Timeline []Point `json:"timeline"`
}

// Spread is half the distance from the slowest round to the fastest, as a share
// of the median.
func (s *Speed) Spread() float64 {
	return (slices.Max(s.Rounds) - slices.Min(s.Rounds)) / 2 / s.MsgsPerSec
}

// A Point is the rate since the point before it, and the backlog at its time.
type Point struct {
	Seconds    float64 `json:"seconds"`
	MsgsPerSec float64 `json:"msgs_per_sec"`
	Backlog    int64   `json:"backlog"`
}

// A Limit is what kept a rate from being higher.
type Limit string

// The limits. The last two are the harness's own: the broker could do more.
const (
	LimitNone       Limit = "none"       // the rate that was asked for was kept
	LimitPublishers Limit = "publishers" // they were waiting for confirms
	LimitConsumers  Limit = "consumers"  // publishers were waiting for acks to catch up
	LimitChecker    Limit = "checker"    // calls were waiting for the checker
	LimitGenerator  Limit = "generator"  // publishers spent most of their time outside the broker
)

// coverage names what a verdict under this load and these guarantees is about.
func coverage(l Load, g model.Guarantees) (checked, unchecked []string) {
	full := l.Check == CheckFull
	checked, unchecked = []string{"loss", "phantoms"}, []string{}
	for _, c := range []struct {
		name string
		on   bool
	}{
		{"repeats after an ack", repeatRuleFor(l, g) != repeatsAreLegal},
		{"per-key order", full && g.Has(model.Ordered) && l.Keys != None},
		{"content", full},
	} {
		if c.on {
			checked = append(checked, c.name)
		} else {
			unchecked = append(unchecked, c.name)
		}
	}
	return checked, unchecked
}
