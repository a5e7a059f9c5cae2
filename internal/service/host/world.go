package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// A world is one run of a service. It holds the parts together, and their one lock.
type world struct {
	host *Host
	spec *Spec
	run  *engine.Run
	Case
	Setting
	timing
	began     time.Time
	resources resources
	transport transport
	// serial is set in a run without faults, where nothing is handled until it is chosen.
	serial *serial
	// over is set by a finding or a mistake, after which there is no more to learn.
	over atomic.Bool

	mu        sync.Mutex // guards the rest, and is never held across a step
	queue     queue.Queue
	activity  activity
	ledger    ledger
	failures  failures
	units     []*Unit
	instances []*Instance
	callers   map[*engine.Actor]*caller
	names     map[string]int
	shared    map[string]any
	// tracked holds the subscriptions whose own loops report their handlers' calls.
	tracked map[*queue.Subscription]bool
	result  Run
}

// A transport brings the input's messages to the service: the world's own queue, or a real broker.
type transport interface {
	open() error
	// check returns why the messages of a topic would reach nobody. The caller holds mu.
	check(topic string) error
	// send publishes these items of the input. In a serial run none is handled yet.
	send(items []int)
	// serve has the service handle u alone, and reports whether it was then seen to go quiet.
	serve(u *Unit) bool
	// inHand returns the unit of a message that has reached a tracked handler, or nil.
	inHand(in *Instance, sub *queue.Subscription, m model.Message) *Unit
	// faults are those that can strike at any step, and strike carries one out.
	faults() chaos.Faults
	strike(chaos.Fault)
	crash(*Instance)
	// drain lets the service work until the faults are over. It reports whether
	// settled holds by then, and whether it has been patient already.
	drain(settled func() bool) (done, patient bool)
	close([]*Instance)
	// address returns where the service finds a real broker, and what its names begin with.
	address() (url, prefix string)
}

func newWorld(h *Host, run *engine.Run, c Case, s Setting, order *Order) *world {
	w := &world{
		host: h, spec: h.Spec, run: run, Case: c, Setting: s, timing: h.timing(run.Virtual()),
		resources: resources{pool: &h.pool, run: run, used: map[string]*resource{}},
		callers:   map[*engine.Actor]*caller{}, names: map[string]int{}, tracked: map[*queue.Subscription]bool{},
		result: Run{Case: c, Virtual: run.Virtual()},
	}
	if order != nil {
		w.serial = &serial{world: w, Order: *order}
	}
	if w.transport = (simulated{w}); h.Own != nil {
		w.transport = &realBroker{world: w, OwnClient: h.Own}
	}
	w.ledger.init(w)
	w.queue = queue.Queue{Changed: w.changed, Rules: queue.Rules{
		Unordered: h.Queue.Unordered, Pipelined: h.Queue.Pipelined, MaxAttempts: h.Queue.MaxAttempts,
		Lease: w.lease, Backoff: w.backoff, Manual: order != nil,
	}}
	if c.Alone {
		w.queue.Paused = w.engaged
	}
	return w
}

// boot sets the clock and starts every instance. It reports whether the input has somewhere to go.
func (w *world) boot() bool {
	if w.run.Virtual() {
		time.Sleep(time.Until(w.Start)) // a bubble starts in 2000
		w.run.Until(0, func() bool { return true })
		w.tellMidnight()
	}
	w.began = time.Now()
	w.activity = activity{lastProgress: w.began, lastWork: w.began, window: w.quiet}
	if err := w.transport.open(); err != nil {
		w.refuse(err)
		return false
	}
	w.run.Calmly(func() {
		for i, part := range w.spec.Parts {
			for range part.Instances {
				w.launch(i)
			}
		}
		w.run.Until(w.quiet, func() bool { return w.over.Load() || w.unready() == nil })
	})
	err := w.unready()
	if err == nil && w.Shifted { // only now, since a service may create its tables as it starts
		err = w.resources.shift()
	}
	if err != nil && w.run.Err() == nil {
		w.refuse(err)
	}
	return w.goesOn()
}

func (w *world) goesOn() bool { return !w.over.Load() && w.run.Err() == nil }

// tellMidnight has the history say when it comes.
func (w *world) tellMidnight() {
	if midnight := w.Eve.Midnight; w.Eve.IsSet() && w.serial == nil {
		text := "turns to a new day"
		if midnight.UTC().Format(time.TimeOnly) != "00:00:00" && midnight.Local().Format(time.TimeOnly) != "00:00:00" {
			text += midnight.Format(" at UTC-07:00")
		}
		time.AfterFunc(time.Until(midnight), func() {
			w.run.Record(model.Event{Op: model.OpStep, By: "clock", Note: &model.Note{Text: text, Fault: chaos.Midnight.Phrase()}})
		})
	}
}

func (w *world) unready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	endpoints := map[string]model.Handler{}
	for _, in := range w.instances {
		if maps.Copy(endpoints, in.endpoints); in.state() == starting {
			return fmt.Errorf("the Start function of %s does not return; run its loops with env.Go", in.name)
		}
	}
	for _, item := range w.Items {
		if item.Request && w.server(item.Topic, 0) == nil {
			return fmt.Errorf("nothing handles the requests for %q: %s", item.Topic,
				listing(slices.Collect(maps.Keys(endpoints)), "Start handles ", `call env.Handle in Start, or env.Serve for an endpoint such as "POST /orders"`))
		}
		if err := w.transport.check(item.Topic); err != nil && !item.Request {
			return fmt.Errorf("nothing subscribes to %q, the topic of %s: %w", item.Topic, item.ID, err)
		}
	}
	return nil
}

func listing(names []string, some, none string) string {
	if slices.Sort(names); len(names) == 0 {
		return none
	}
	return some + strings.Trim(fmt.Sprintf("%q", slices.Compact(names)), "[]")
}

// close ends every instance. What they do from here on has no effect.
func (w *world) close() {
	w.over.Store(true)
	w.mu.Lock()
	instances := slices.Clone(w.instances)
	w.mu.Unlock()
	for _, in := range instances {
		in.kill(false)
		in.dispose()
	}
	w.transport.close(instances)
}

// refuse ends the check: the service is set up wrongly.
func (w *world) refuse(mistake error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refuseLocked(mistake)
}

func (w *world) refuseLocked(mistake error) {
	if !w.over.Swap(true) {
		w.result.Mistake = mistake
	}
}

// find records the run's violation, unless it has one.
func (w *world) find(f *finding.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over.Swap(true) {
		w.result.Finding = f
	}
}

// name returns base for its first bearer, and numbers the later ones.
func (w *world) name(base string, numberFirst bool) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.names[base]++; w.names[base] == 1 && !numberFirst {
		return base
	}
	return fmt.Sprint(base, "/", w.names[base])
}

// aside words an error for a story. Other runs leave it out, since it may hold generated values.
func (w *world) aside(err error) string {
	if err == nil || !w.run.Narrating() {
		return ""
	}
	return ": " + err.Error()
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
