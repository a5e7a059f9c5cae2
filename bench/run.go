package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/internal/figure"
	"github.com/ackward-dev/ackward/model"
)

// Run measures each target under the load, and returns their results in order.
// The targets take turns round by round, so that a change in the machine's
// speed falls on all alike.
//
// An error means that nothing could be measured: the load is invalid, or a
// broker cannot be opened. A broker that misbehaves gets a verdict instead. If
// ctx ends, the targets that have not finished are inconclusive.
func Run(ctx context.Context, load Load, targets ...Target) ([]Result, error) {
	if err := load.Validate(); err != nil {
		return nil, err
	}
	if len(targets) == 0 {
		return nil, errors.New("no broker to measure")
	}
	load = load.withDefaults()
	runs := make([]*run, len(targets))
	for i, t := range targets {
		if err := t.admits(load); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		runs[i] = &run{load: load, target: t, histograms: newHistograms()}
	}
	traffic := newTraffic(load)
	for range load.Rounds {
		for _, r := range runs {
			if err := r.round(ctx, traffic); err != nil {
				return nil, fmt.Errorf("%s: %w", r.target.Name, err)
			}
		}
	}
	results := make([]Result, len(runs))
	for i, r := range runs {
		results[i] = r.result()
	}
	return results, nil
}

// sweepShares are the parts of its highest rate at which [Sweep] holds a broker.
var sweepShares = []float64{0.1, 0.3, 0.5, 0.7, 0.9}

// Sweep shows latency against load. It finds each target's highest rate, then
// holds 10, 30, 50, 70 and 90 percent of that in an open loop. The results come
// target by target, the highest rate first. Half of [Load.For] goes to that.
func Sweep(ctx context.Context, load Load, targets ...Target) ([]Result, error) {
	if load.Rate != 0 || load.Backlog != 0 || load.Kill {
		return nil, errors.New("a sweep sets its own rates: it goes with no rate, backlog or kill")
	}
	load = load.withDefaults()
	load.For /= 2
	peaks, err := Run(ctx, load, targets...)
	if err != nil {
		return nil, err
	}
	var results []Result
	for i, peak := range peaks {
		results = append(results, peak)
		for _, share := range sweepShares {
			if results[len(results)-1].Speed == nil {
				break
			}
			step := load
			step.Rate, step.Rounds = figure.Round(share*peak.MsgsPerSec, 2), 1
			step.For = max(load.For/time.Duration(len(sweepShares)),
				time.Duration((minCalls+1)*float64(load.Batch)/step.Rate*float64(time.Second)))
			held, err := Run(ctx, step, targets[i])
			if err != nil {
				return nil, err
			}
			results = append(results, held...)
		}
	}
	return results, nil
}

// A run is the rounds of one target.
type run struct {
	load   Load
	target Target
	histograms
	outcomes []outcome
	overhead time.Duration // what the last round took beyond its length
}

// headroom keeps the collector's pace from hanging on the harness's own small
// heap. Ids are garbage, and with next to nothing live they alone would start a
// collection every few milliseconds. The bytes are never touched.
const headroom = 16 << 20

func (r *run) round(ctx context.Context, traffic *traffic) error {
	if n := len(r.outcomes); n > 0 && r.outcomes[n-1].Verdict != model.Held {
		return nil
	}
	if ctx.Err() != nil {
		r.outcomes = append(r.outcomes, outcome{Reason: interrupted})
		return nil
	}
	began := time.Now()
	share := r.load.For / time.Duration(r.load.Rounds)
	length := max(share-r.overhead, share/2)
	copy(traffic.lent, traffic.noise) // no broker answers for what another wrote there
	defer runtime.KeepAlive(make([]byte, headroom))
	runtime.GC() // no round pays for the garbage of the one before

	o, err := newRound(r.load, r.target, traffic, r.histograms).conduct(ctx, length)
	if err != nil && ctx.Err() != nil {
		o.Reason, err = interrupted, nil
	}
	r.outcomes, r.overhead = append(r.outcomes, o), time.Since(began)-length
	return err
}

func (r *run) result() Result {
	result := Result{Broker: r.target.Name, Durability: r.target.Durability, Load: r.load}
	result.Checked, result.NotChecked = coverage(r.load, r.target.Guarantees)
	for _, o := range r.outcomes {
		result.Result = o.Result
		result.Messages += o.messages
		result.Redeliveries += o.redeliveries
		result.Errors += o.errors
	}
	if result.Violations == nil {
		result.Violations = []model.Violation{}
	}
	if result.Verdict == model.Held {
		result.Speed = r.speed()
	}
	return result
}

func (r *run) speed() *Speed {
	s := &Speed{Confirm: r.confirm.latency(), EndToEnd: r.endToEnd.latency(), SendLag: r.lag.latency(), Timeline: []Point{}}
	votes := map[Limit]int{}
	var elapsed time.Duration
	for _, o := range r.outcomes {
		s.Rounds = append(s.Rounds, o.rate)
		s.TimedOneIn, s.MaxBacklog = max(s.TimedOneIn, o.stride), max(s.MaxBacklog, o.backlog)
		s.Unsent += o.unsent
		if votes[o.limit]++; votes[o.limit] >= votes[s.Limit] {
			s.Limit = o.limit
		}
		for _, p := range o.timeline {
			s.Timeline = append(s.Timeline, Point{figure.Round(p.Seconds+elapsed.Seconds(), 6), figure.Round(p.MsgsPerSec, 4), p.Backlog})
		}
		elapsed += o.span
	}
	middle := func(figure func(outcome) float64) float64 {
		values := make([]float64, len(r.outcomes))
		for i, o := range r.outcomes {
			values[i] = figure(o)
		}
		return median(values)
	}
	s.MsgsPerSec = median(s.Rounds)
	s.AllocsPerMsg = middle(func(o outcome) float64 { return o.allocs })
	s.FillPerSec = middle(func(o outcome) float64 { return o.fillRate })
	s.Restart = time.Duration(middle(func(o outcome) float64 { return float64(o.restart) }))
	s.Resume = time.Duration(middle(func(o outcome) float64 { return float64(o.resume) }))
	s.Recovery = time.Duration(middle(func(o outcome) float64 { return float64(o.recovery) }))
	return s
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
