package props

import (
	"context"
	"testing"

	"github.com/ackward-dev/ackward/internal/seam/httpseam"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/servicecheck"
)

const (
	serviceLiveRuns = 40
	// serviceRealRuns is for runs on real time, which take up to seconds each.
	serviceRealRuns = 12
)

// CheckService looks for faults and interleavings after which the service ends
// otherwise than in any run that handles the input one item at a time, without
// faults. It fails t with the story of the shortest that it finds, and saves
// that schedule under testdata, from where the next run tries it first.
//
// It tries every single fault, then pairs and random schedules up to the
// budget, and last some live runs for the race detector. A pass says nothing of
// other inputs, nor of a bug that needs no fault: [Service.Finally] catches those.
func CheckService(t *testing.T, s Service) Report {
	t.Helper()
	system := servicecheck.New(t, s.spec())
	defer system.Close()
	c := check[servicecheck.Input]{
		target: "service", simulated: system, more: system.AtMidnight,
		live: system.In(servicecheck.Live), liveRuns: serviceLiveRuns,
		narrowed: system.OneAtATime(), fallback: system.In(servicecheck.RealTime), fallbackRuns: serviceRealRuns / 2,
		finish: func(r *Report, _ search.Stats, _ *search.Failure[servicecheck.Input]) {
			r.Notes = append(r.Notes, system.Notes()...)
		},
	}
	if n := s.Search.Schedules; n > 0 { // a small budget buys fewer
		c.liveRuns = min(serviceLiveRuns, max(8, n/20))
	}
	if s.OwnClient != nil {
		c.simulated, c.live, c.fallback = nil, c.fallback, nil
		return c.test(t, s.Search, serviceRealRuns)
	}
	return c.test(t, s.Search, defaultSchedules)
}

func (s Service) spec() servicecheck.Spec {
	spec := servicecheck.Spec{
		Input: s.Input.plain(), Always: plainInvariant(s.Always), Finally: plainInvariant(s.Finally),
		Queue: servicecheck.Queue(s.Broker), Receivers: map[string]httpseam.Receiver{},
		Repeatable: s.Repeatable, Quiet: s.Quiet, Scripted: s.Search.Script != "",
	}
	var brokerURL string
	if own := s.OwnClient; own != nil {
		spec.Own = &servicecheck.OwnClient{Patience: own.Patience}
		if own.Server != nil && own.Feed != nil {
			brokerURL, spec.Own.Server = own.Server.URL(), own.Server
			spec.Own.Feed = func(ctx context.Context, prefix string) (servicecheck.Feed, error) { return own.Feed(ctx, prefix) }
		}
	}
	for _, p := range append([]Peer{{"service", s.Database, s.Start, s.Instances, s.Observe}}, s.Peers...) {
		part := servicecheck.Part{Name: p.Name, Database: sqlseam.Config(p.Database), Instances: p.Instances, Observe: p.Observe}
		if p.Start != nil {
			part.Start = func(in *servicecheck.Instance) {
				p.Start(&Env{Context: in.Context, DB: in.DB, HTTP: in.HTTP, Broker: in.Broker, BrokerURL: brokerURL, Prefix: in.Prefix, instance: in})
			}
		}
		spec.Parts = append(spec.Parts, part)
	}
	for host, r := range s.Receivers {
		spec.Receivers[host] = httpseam.Receiver(r)
	}
	if s.Generate != nil {
		spec.Generate = func(seed int) servicecheck.Input { return s.Generate.Example(seed).plain() }
	}
	return spec
}

func (in Input) plain() (items servicecheck.Input) {
	for _, item := range in {
		items = append(items, servicecheck.Item{Message: item.Message, Request: item.Request})
	}
	return items
}

func plainInvariant(invariant func(*State) error) func(*servicecheck.State) error {
	if invariant == nil {
		return nil
	}
	return func(s *servicecheck.State) error {
		state := State{DB: s.DB, Published: s.Published}
		for _, c := range s.Calls {
			state.Calls = append(state.Calls, Call(c))
		}
		return invariant(&state)
	}
}
