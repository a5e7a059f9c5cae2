package props

import (
	"testing"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/service"
	"github.com/ackward-dev/ackward/internal/service/host"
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
	spec, options := s.spec()
	ctx, cancel := beforeDeadline(t)
	defer cancel()
	system := service.New(ctx, t, spec, options)
	defer system.Close()
	c := check[host.Case]{
		target: "service", simulated: system, more: system.AtMidnight,
		live: system.On(host.Live), liveRuns: serviceLiveRuns,
		narrowed: system.OneAtATime(), fallback: system.On(host.RealTime), fallbackRuns: serviceRealRuns / 2,
		finish: func(r *Report, _ search.Stats, f *search.Failure[host.Case]) {
			if f != nil {
				r.Declare = system.Declarations(f)
			}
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
