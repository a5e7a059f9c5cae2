package props

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/brokercheck"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// A Broker describes a broker to check. Only Open is required.
type Broker struct {
	// Open returns the broker of one run, empty at first. After a crash it is
	// called again, with the disk as the crash left it. The context ends with
	// this broker's life. If the broker has a method Drop(context.Context)
	// error, that is called at the run's end to remove what it created.
	Open func(context.Context, Setup) (model.Broker, error)
	// Guarantees are what it claims. The rest are reported as not checked.
	Guarantees model.Guarantees
	// Server, if set, is the real server that Open connects to. The check then
	// runs live only, on real time, and disturbs the server too. It opens two
	// brokers with one prefix, as two processes would, and uses both.
	Server chaos.Server
	// Lease is passed on in [Setup]. 0 means a second; or half that, on a server.
	Lease time.Duration
	// Name is the target in saved schedules. Empty means "broker".
	Name string

	Search Search
}

// A Setup is what a broker is opened with.
type Setup struct {
	// Env is the simulation's clock, disk and yield hook. Under go test the
	// functions of package time are simulated too, so a broker may ignore it.
	model.Env
	// Lease is how long a delivery must stay with its consumer. A publisher
	// repeats an id within sixty leases, so a window for dedup must last as long.
	Lease time.Duration
	// MaxAttempts is the number of failures after which to dead-letter.
	MaxAttempts int
	// Prefix starts every name that the run creates on a server.
	Prefix string
	// Variant differs between workloads, and is 0 in the simplest. Use it to
	// vary the broker's own settings.
	Variant int
}

const brokerLiveRuns = 20

// CheckBroker puts a broker through publishes, deliveries, lost acks and
// crashes, and fails t unless it keeps its guarantees.
func CheckBroker(t *testing.T, b Broker) Report {
	t.Helper()
	c, err := b.check(t.Context(), func() engine.Engine { return engine.NewBubble(t) })
	if err != nil {
		t.Fatal("ackward:", err)
	}
	if b.Server == nil {
		c.live = b.system(t.Context(), b.Lease, func() engine.Engine { return engine.NewLive(t) })
		c.fallback = b.onRealTime(t.Context())
		c.liveRuns, c.fallbackRuns = brokerLiveRuns, brokerLiveRuns
	}
	return c.test(t, b.Search, b.budget())
}

// onRealTime returns the system for a broker that cannot be simulated.
func (b Broker) onRealTime(ctx context.Context) *brokercheck.System {
	lease := 50 * time.Millisecond
	if b.Server != nil {
		lease = time.Second / 2
	}
	return b.system(ctx, cmp.Or(b.Lease, lease), func() engine.Engine { return engine.NewLive(nil) })
}

func (b Broker) budget() int {
	if b.Server != nil {
		return 1
	}
	// A broker has more steps than a handler, and they cost less.
	return 3 * defaultSchedules
}

func (b Broker) check(ctx context.Context, simulator func() engine.Engine) (check[brokercheck.Workload], error) {
	c := check[brokercheck.Workload]{target: cmp.Or(b.Name, "broker"), situations: brokercheck.SituationNames, finish: b.finish, sampled: true}
	switch {
	case b.Open == nil:
		return c, errors.New("props.Broker has no Open function")
	case b.Lease != 0 && b.Lease < time.Millisecond || b.Lease > time.Hour:
		return c, fmt.Errorf("props.Broker has a Lease of %v, outside 1ms to 1h", b.Lease)
	case strings.ContainsAny(b.Name, "\r\n"):
		return c, fmt.Errorf("props.Broker has the Name %q, which is not one line", b.Name)
	case b.Server != nil:
		c.live = onServer{b.onRealTime(ctx)}
	default:
		c.simulated = b.system(context.Background(), b.Lease, simulator)
	}
	c.encore = func(ctx context.Context, cfg search.Config, stalled bool) (search.Result[brokercheck.Workload], string) {
		system := b.system(context.Background(), b.Lease, simulator)
		if cfg.Live = stalled || b.Server != nil; cfg.Live {
			system = b.onRealTime(ctx)
		}
		res, rejected := system.Lifelike(ctx, cfg)
		if len(rejected) == 0 {
			return res, ""
		}
		return res, "the broker accepted no such message, so these are not checked: " + strings.Join(rejected, ", ")
	}
	return c, nil
}

// onServer tells only the part of a long run that bears on its violation.
type onServer struct{ *brokercheck.System }

func (onServer) Retell(s *story.Story, f *search.Failure[brokercheck.Workload]) {
	v := f.Result.Violations[0]
	*s = story.Tell(brokercheck.Focus(f.History, v), v)
}

func (b Broker) system(interrupt context.Context, lease time.Duration, newEngine func() engine.Engine) *brokercheck.System {
	lease = cmp.Or(lease, time.Second)
	return &brokercheck.System{
		Guarantees: b.Guarantees, Lease: lease, Server: b.Server, Interrupt: interrupt, NewEngine: newEngine,
		Open: func(ctx context.Context, env model.Env, prefix string, variant int) (model.Broker, error) {
			return b.Open(ctx, Setup{Env: env, Lease: lease, MaxAttempts: brokercheck.MaxAttempts, Prefix: prefix, Variant: variant})
		},
	}
}

// finish gives each guarantee its verdict. One holds only if some run put it to the test.
func (b Broker) finish(r *Report, stats search.Stats, f *search.Failure[brokercheck.Workload]) {
	const untried = "no confirmed message took effect"
	if r.Verdict == model.Held && stats.Situations[brokercheck.TookEffect.Bit()] == 0 {
		r.Verdict, r.Reason = model.Inconclusive, untried
	}
	var kind model.Kind
	var blamed model.Guarantees
	if f != nil {
		kind = f.Result.Violations[0].Kind
		if note := f.Input.Spelling(f.Result.Violations[0].ID); note != "" {
			r.Notes = append(r.Notes, note)
		}
		if blamed = brokercheck.Blame(kind, b.Guarantees, search.FaultsOf(f.Moves)); b.Server != nil {
			blamed = brokercheck.BlameOnServer(f.Result.Violations[0], b.Guarantees, f.History)
		}
		if blamed == 0 && b.Guarantees.Has(model.Delays) && f.Input.BlamesDelay(f.Result.Violations[0]) {
			blamed = model.Delays
		}
	}
	line := func(name string, declared, broken bool, trial brokercheck.Situation, untried string) {
		g := Guarantee{Name: name}
		switch {
		case !declared:
			g.Reason = "not declared"
		case broken:
			g.Verdict = model.Violated
		case r.Verdict != model.Held:
			g.Reason = "the search did not finish"
		case stats.Situations[trial.Bit()] == 0:
			g.Reason = untried
		default:
			g.Verdict = model.Held
		}
		r.Guarantees = append(r.Guarantees, g)
	}
	invented := kind == model.Phantom || kind == model.Corrupt
	line("nothing lost or stuck", true, blamed == 0 && (kind == model.Lost || kind == model.Stuck), brokercheck.TookEffect, untried)
	line("nothing invented or changed", true, invented, brokercheck.TookEffect, untried)
	line("each effect once, with an inbox", true, kind == model.DuplicateEffect, brokercheck.Redelivered, "nothing was delivered twice")
	for g := range model.AllGuarantees.Each() {
		trial, untried := brokercheck.Trial(g)
		switch {
		case b.Server == nil:
		case g == model.SurvivesPowerLoss:
			untried = "a real server's power cannot be cut, and a kill leaves its page cache"
		case g == model.SurvivesKill && !b.Server.Faults().Has(chaos.BrokerCrash):
			untried = "this server cannot be killed from here"
		case g == model.SurvivesKill:
			untried = "it was never killed with messages in it"
		}
		line(g.String(), b.Guarantees.Has(g), blamed == g, trial, untried)
	}
}
