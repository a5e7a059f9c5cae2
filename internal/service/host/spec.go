package host

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/outcome"
	"github.com/ackward-dev/ackward/model"
)

// Spec is props.Service, which documents its fields.
type Spec struct {
	// Parts holds the service, and then its peers.
	Parts           []Part
	Input           Input
	Generate        func(seed int) Input
	Always, Finally func(*State) error
	Queue           Queue
	// Own is set if the service has a client of its own for a real broker.
	Own   *OwnClient
	Quiet time.Duration

	outcome.Rules
	Repeatable, Alerts, MayFail  []string
	InvariantsOnly, CallersRetry bool
}

// A Part is the service or one of its peers.
type Part struct {
	Name string
	// Database is nil if it has none. Two parts may share one.
	Database  *Seam
	Start     func(*Instance)
	Instances int
	Observe   []Observation
}

// Queue is props.Queue.
type Queue struct {
	Unordered       bool
	Pipelined       bool
	Consumers       int
	MaxAttempts     int
	Lease           time.Duration
	DeadLetterTopic string
}

// An Observation names records of a seam or, without one, of its part's database.
// If View is set it names a shared value instead.
type Observation struct {
	Seam *Seam
	Name string
	View func(any) any
}

// State is what an invariant sees.
type State struct {
	// Database is a client of the first part's, or nil.
	Database  any
	Published []model.Message
	Effects   []seam.Effect
}

// Complete fills in the defaults, and refuses what cannot be checked.
func (s *Spec) Complete() error {
	q := &s.Queue
	switch {
	case len(s.Input) == 0 && s.Generate == nil:
		return errors.New("the service has no Input: give it props.Messages or props.Requests")
	case q.Consumers < 0 || q.MaxAttempts < 0 || q.Lease < 0 || s.Quiet < 0:
		return errors.New("none of Consumers, MaxAttempts, Lease and Quiet may be negative")
	case s.Own != nil && (s.Own.Server == nil || s.Own.Feed == nil):
		return errors.New("an OwnClient needs a Server and a Feed")
	case q.Unordered && q.Pipelined:
		return errors.New("a broker cannot be both Unordered and Pipelined")
	case q.DeadLetterTopic != "" && slices.ContainsFunc(s.Input, func(item Item) bool { return item.Topic == q.DeadLetterTopic }):
		return fmt.Errorf("the DeadLetterTopic %q is a topic of the input", q.DeadLetterTopic)
	case s.InvariantsOnly && s.Always == nil && s.Finally == nil:
		return errors.New("InvariantsOnly needs an invariant: set Always or Finally")
	}
	q.Consumers, q.MaxAttempts = cmp.Or(q.Consumers, 2), cmp.Or(q.MaxAttempts, 3)
	for i := range s.Parts {
		if err := s.completePart(i); err != nil {
			return err
		}
	}
	var err error
	s.Input, err = s.Input.Complete()
	return err
}

func (s *Spec) completePart(i int) error {
	p := &s.Parts[i]
	p.Instances = cmp.Or(p.Instances, 1)
	switch {
	case p.Name == "" || slices.ContainsFunc(s.Parts[:i], func(other Part) bool { return other.Name == p.Name }):
		return fmt.Errorf("peer %d needs a Name of its own", i)
	case p.Start == nil:
		return fmt.Errorf("%s has no Start function", p.Name)
	case p.Instances < 0:
		return fmt.Errorf("%s has a negative number of Instances", p.Name)
	case p.Database == nil && slices.ContainsFunc(p.Observe, func(o Observation) bool { return o.View == nil && o.Seam == nil }):
		return fmt.Errorf("%s observes a table or query, but has no Database", p.Name)
	}
	return nil
}

// timing holds the durations of a run.
type timing struct {
	lease, backoff, outage time.Duration
	// quiet is how long nothing must happen for the world to be at rest, and
	// patience how much longer it gets before its outcome is called wrong.
	quiet, patience time.Duration
}

func (s *Spec) timing(virtual bool) timing {
	if virtual {
		quiet := cmp.Or(s.Quiet, time.Minute)
		return timing{lease: cmp.Or(s.Queue.Lease, 30*time.Second), backoff: time.Second, outage: 20 * time.Second, quiet: quiet, patience: max(4*quiet, time.Hour)}
	}
	// This outlasts a lease of the usual length.
	quiet, patience := cmp.Or(s.Quiet, 1500*time.Millisecond), 32*time.Second
	if s.Own != nil {
		patience = cmp.Or(s.Own.Patience, time.Minute) // and this Kafka's default session
	}
	return timing{lease: cmp.Or(s.Queue.Lease, time.Second), backoff: 20 * time.Millisecond, outage: 200 * time.Millisecond, quiet: quiet, patience: max(4*quiet, patience)}
}
