package servicecheck

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/seam/httpseam"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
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
	Receivers       map[string]httpseam.Receiver
	Repeatable      []string
	Quiet           time.Duration
	// Own is set if the service has a client of its own for a real broker.
	Own *OwnClient
	// Scripted says that only the whole input is to be run.
	Scripted bool
}

// A Part is the service or one of its peers.
type Part struct {
	Name      string
	Database  sqlseam.Config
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

// An Observation is a table, a query, or a view of a shared value.
type Observation struct {
	Table, Query, Shared string
	View                 func(any) any
}

// Input is props.Input. A schedule holds it as JSON.
type Input []Item

// An Item is a message or a request.
type Item struct {
	model.Message
	Request bool `json:",omitempty"`
	// Alone says that no two handlers run at once. See [System.OneAtATime].
	Alone bool `json:",omitempty"`
	// Eve says that the run begins just before midnight. See [System.AtMidnight].
	Eve Eve `json:",omitzero"`
}

// State is props.State.
type State struct {
	DB        *sql.DB
	Published []model.Message
	Calls     []Call
}

// Call is props.Call.
type Call struct {
	Name       string
	Args       any
	Key        string
	Repeatable bool
	Replaces   string
	Ordered    bool
	Ignored    bool
}

// maxItems keeps the orders of an input few enough to try.
const maxItems = 64

func (p Part) hasDatabase() bool {
	c := p.Database
	return c.Driver+c.URL+c.Schema != "" || c.Migrate != nil
}

// complete fills in the defaults, and refuses what cannot be checked.
func (s *Spec) complete() error {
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
	}
	for host, r := range s.Receivers {
		if r.Ordered && r.Unordered {
			return fmt.Errorf("the receiver %q cannot be both Ordered and Unordered", host)
		}
		if host == "" || strings.ContainsAny(host, "/ *") {
			return fmt.Errorf(`the receiver %q would match no call: name a host, such as "pay.example" or "pay.example:8443"`, host)
		}
	}
	q.Consumers, q.MaxAttempts = cmp.Or(q.Consumers, 2), cmp.Or(q.MaxAttempts, 3)
	for i := range s.Parts {
		if err := s.completePart(i); err != nil {
			return err
		}
	}
	var err error
	s.Input, err = s.Input.complete()
	return err
}

func (s *Spec) completePart(i int) error {
	p := &s.Parts[i]
	p.Instances = cmp.Or(p.Instances, 1)
	readsSQL := slices.ContainsFunc(p.Observe, func(o Observation) bool { return o.View == nil })
	switch {
	case p.Name == "" || slices.ContainsFunc(s.Parts[:i], func(other Part) bool { return other.Name == p.Name }):
		return fmt.Errorf("peer %d needs a Name of its own", i)
	case p.Start == nil:
		return fmt.Errorf("%s has no Start function", p.Name)
	case p.Instances < 0:
		return fmt.Errorf("%s has a negative number of Instances", p.Name)
	case readsSQL && !p.hasDatabase() && !s.Parts[0].hasDatabase():
		return fmt.Errorf("%s observes a table or query, but has no Database", p.Name)
	}
	return nil
}

// complete returns a copy of in whose items all have ids.
func (in Input) complete() (Input, error) {
	if len(in) > maxItems {
		return nil, fmt.Errorf("the input has %d items, and may have %d; two or three show most bugs", len(in), maxItems)
	}
	in = slices.Clone(in)
	for i := range in {
		item := &in[i]
		if item.Topic == "" {
			return nil, fmt.Errorf("item %d of the input has no topic or endpoint", i+1)
		}
		if item.ID == "" && item.Request {
			item.ID = fmt.Sprint("request-", i+1)
		} else if item.ID == "" {
			item.ID = fmt.Sprint("message-", i+1)
		}
	}
	return in, nil
}

func (in Input) key() string {
	var b strings.Builder
	for _, item := range in {
		fmt.Fprintf(&b, "%t%t%d %d%q%q%q%q", item.Request, item.Alone, item.Eve.Midnight.Unix(), item.Eve.Lead, item.Topic, item.ID, item.Key, item.Payload)
	}
	return b.String()
}

// timing holds the durations of a run.
type timing struct {
	lease, backoff, outage time.Duration
	// quiet is how long nothing must happen for the world to be at rest, and
	// patience how much longer it gets before its outcome is called wrong.
	quiet, patience time.Duration
}

func (s *Spec) timing(virtual bool) timing {
	if !virtual {
		quiet := cmp.Or(s.Quiet, 1500*time.Millisecond)
		return timing{lease: cmp.Or(s.Queue.Lease, time.Second), backoff: 20 * time.Millisecond, outage: 200 * time.Millisecond, quiet: quiet, patience: max(4*quiet, s.realPatience())}
	}
	quiet := cmp.Or(s.Quiet, time.Minute)
	return timing{lease: cmp.Or(s.Queue.Lease, 30*time.Second), backoff: time.Second, outage: 20 * time.Second, quiet: quiet, patience: max(4*quiet, time.Hour)}
}
