package props

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// A check is one subject on the road that all take: simulate, run live, judge, tell.
type check[I any] struct {
	// target names the subject in its schedules.
	target string
	// simulated is nil for a subject that can only run live.
	simulated search.System[I]
	// more, if set, is a further simulation, for a subject that has passed the first.
	more func(context.Context, search.Config) search.Result[I]
	// live runs liveRuns times after the simulation. It may be nil.
	live     search.System[I]
	liveRuns int
	// narrowed, if set, is simulated once a run has stalled, before the fallback.
	narrowed search.System[I]
	// fallback, if set, runs live in place of the rest once a run has stalled.
	fallback     search.System[I]
	fallbackRuns int
	// encore, if set, has the last word on a subject that has passed the rest, and
	// may return a note. It is told whether the simulation stalled. Its runs lie
	// outside the budget, and are counted only if they fail.
	encore func(_ context.Context, _ search.Config, stalled bool) (search.Result[I], string)
	// sampled lets the subject hold on a budget that leaves single moves untried.
	sampled bool
	// found, if set, is given the report of a violation before it is shrunk.
	found func(Report)
	// situations names the bits of [search.Outcome.Situations].
	situations []string
	// finish may add to the report. The failure is nil if there is none.
	finish func(*Report, search.Stats, *search.Failure[I])
}

// search spends the budget of cfg, or stops at the first violation.
func (c check[I]) search(ctx context.Context, cfg search.Config) Report {
	start := time.Now()
	cfg.EverySingle = !c.sampled
	if c.found != nil {
		cfg.Found = func(f any) {
			r := c.report(search.Result[I]{Failure: f.(*search.Failure[I])}, "")
			r.Seed = cfg.Seed
			c.found(r)
		}
	}
	var res search.Result[I]
	var notes []string
	liveRuns := 0
	add := func(more search.Result[I]) {
		res.Merge(more.Stats)
		res.Failure, res.Err = more.Failure, more.Err
	}
	passes := func() bool { return res.Failure == nil && res.Err == nil }
	goLive := func(system search.System[I], runs int) {
		live := cfg
		if live.Live, live.Workers = true, 1; c.simulated != nil || runs > 0 {
			live.Schedules, live.For, live.Progress = runs, 0, nil
		}
		more := search.Run(ctx, system, live)
		add(more)
		liveRuns += more.Schedules
	}

	if c.simulated == nil {
		goLive(c.live, 0)
	} else {
		if res = search.Run(ctx, c.simulated, cfg); passes() && c.more != nil {
			add(c.more(ctx, cfg))
		}
		if passes() && c.live != nil && !cfg.Tuning.SimulatedOnly {
			// A larger budget buys more live runs too.
			goLive(c.live, c.liveRuns*max(1, res.Schedules/defaultSchedules))
		}
	}
	stalled := errors.Is(res.Err, engine.ErrStalled) && c.fallback != nil
	if stalled {
		stall, instead := res.Err, "it ran live instead, which covers less and cannot be replayed"
		if c.narrowed != nil {
			if narrow := search.Run(ctx, c.narrowed, cfg); !errors.Is(narrow.Err, engine.ErrStalled) {
				res, liveRuns, instead = narrow, 0, "the simulation ran one handler at a time, and only live runs let them overlap"
			}
		}
		notes = append(notes, fmt.Sprintf("%v; so %s", stall, instead))
		if res.Failure == nil && (res.Err == nil || errors.Is(res.Err, engine.ErrStalled)) {
			goLive(c.fallback, c.fallbackRuns)
		}
	}
	if passes() && c.encore != nil && !cfg.Tuning.SimulatedOnly {
		more, note := c.encore(ctx, cfg, stalled)
		if more.Failure != nil || more.Err != nil || more.Doubt != "" {
			if add(more); stalled || c.simulated == nil {
				liveRuns += more.Schedules
			}
		} else if note != "" {
			notes = append(notes, note)
		}
	}

	r := c.report(res, untested(cfg, res.Stats, liveRuns))
	if r.Verdict == model.Held && cfg.Without == chaos.AllFaults {
		notes = append(notes, "every fault was left out, so this covers interleavings alone")
	}
	r.Seed, r.Seconds, r.LiveRuns, r.Notes = cfg.Seed, time.Since(start).Seconds(), liveRuns, append(notes, r.Notes...)
	if shard := cfg.Shard.String(); shard != "" && res.Failure == nil {
		r.Notes = append(r.Notes, "this is shard "+shard+", and its sweeps are only its share of the whole")
	}
	if res.Failure != nil && !res.Failure.Replays {
		r.Notes = append(r.Notes, unrepeatable(liveRuns > 0))
	}
	return r
}

// untested says why a search that found nothing shows too little, or returns "".
func untested(cfg search.Config, stats search.Stats, liveRuns int) string {
	switch {
	case stats.Needs > 0:
		return fmt.Sprintf("the budget is too small to try every single move; set Search.Schedules or ACKWARD_SCHEDULES to %d or more, "+
			"or set no budget, and it grows to fit", stats.Needs)
	case cfg.Without != chaos.AllFaults && stats.FaultsFired() == 0:
		return "no fault fired in any schedule"
	case cfg.Without == chaos.AllFaults && stats.Fired.Of(chaos.Pause) == 0 && liveRuns < stats.Schedules:
		return "every fault was left out, and no schedule changed the order of two steps"
	}
	return ""
}

func unrepeatable(live bool) string {
	if live {
		return "this was a live run, which cannot be replayed; its history is the evidence"
	}
	return "the code is not deterministic enough to replay this every time; its history is the evidence"
}

// replay runs one schedule. The error says why it tested nothing.
func (c check[I]) replay(ctx context.Context, s chaos.Schedule) (Report, error) {
	if c.simulated == nil {
		return Report{}, errors.New("a live run cannot follow a schedule")
	}
	start := time.Now()
	res, out := search.Replay(ctx, c.simulated, s)
	r := c.report(res, "")
	r.Seconds = time.Since(start).Seconds()
	if res.Failure == nil && out.Trace != nil {
		r.History = out.History
		r.story = story.Tell(out.History, model.Violation{})
		r.story.Headline, r.story.Remedy = "nothing went wrong in this schedule", ""
		if r.Verdict == model.Held {
			r.Story = r.story.String()
		}
	}
	return r, res.Err
}

// report gives the verdict. untested, if not empty, is a reason against a pass.
func (c check[I]) report(res search.Result[I], untested string) Report {
	r := Report{
		Schedules: res.Schedules, Steps: res.Steps, Faults: map[chaos.Fault]int{},
		Singles: Sweep(res.Singles), Pairs: Sweep(res.Pairs), subject: c.target,
	}
	r.Violations = []model.Violation{}
	for f := range res.Offered.Intersect(chaos.AllFaults).Each() {
		r.Faults[f] = res.Fired.Of(f)
	}
	for bit, name := range c.situations {
		if res.Situations[bit] == 0 {
			r.Unseen = append(r.Unseen, name)
		}
	}
	r.Declare = res.Declare
	if res.Leaked {
		r.Notes = append(r.Notes, "goroutines outlived their run and were left behind; the verdict stands")
	}
	switch {
	case res.Failure != nil:
		c.tell(&r, res.Failure)
	case errors.Is(res.Err, context.Canceled):
		r.Reason = "the search was interrupted"
	case res.Err != nil:
		r.Reason = res.Err.Error()
	case res.Doubt != "":
		r.Reason = res.Doubt
	case untested != "":
		r.Reason = untested
	default:
		r.Verdict = model.Held
	}
	if c.finish != nil {
		c.finish(&r, res.Stats, res.Failure)
	}
	return r
}

func (c check[I]) tell(r *Report, f *search.Failure[I]) {
	r.Result, r.History, r.files, r.Declare = f.Result, f.History, f.Files, f.Declare
	r.story = story.Tell(f.History, f.Result.Violations[0])
	subject := c.simulated
	if subject == nil {
		subject = c.live
	}
	if teller, ok := subject.(search.Reteller[I]); ok {
		teller.Retell(&r.story, f)
	}
	r.Story = r.story.String()
	if f.Unfinished {
		r.Notes = append(r.Notes, "shrinking did not finish, so a shorter story may exist")
	}
	if !f.Replays {
		return
	}
	schedule, err := f.Schedule(c.target)
	if err != nil {
		r.Notes = append(r.Notes, err.Error())
		return
	}
	r.Schedule = schedule.String()
}
