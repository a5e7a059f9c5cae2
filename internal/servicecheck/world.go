package servicecheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam/httpseam"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/model"
)

// A world is one run of a service on one input.
type world struct {
	*runner
	run   *engine.Run
	input Input
	mask  *mask // the oracle's, which does not change during a run
	timing
	// serial is set in a reference run, where nothing is handled until chosen.
	serial bool
	// paced and slow are the oracle's.
	paced    bool
	slow     int
	began    time.Time
	stages   []*sqlseam.Stage // by part
	internet httpseam.Internet
	// A real broker has the run's topics under prefix, and takes its input through feed.
	feed         Feed
	prefix       string
	disturbances sync.WaitGroup

	// progress counts what shows that the service is not at rest.
	progress atomic.Int64
	// over is set by a finding or a mistake, after which there is no more to learn.
	over atomic.Bool

	mu           sync.Mutex // guards the rest, and is never held across a step
	instances    []*Instance
	callers      map[*engine.Actor]*caller
	names        map[string]int
	shared       map[string]any
	subs         []*subscription
	units        []*unit
	outward      outward
	outages      map[string]*outage
	clock        int // orders what units do
	effects      int // counts what a crash cannot take back
	lastProgress time.Time
	lastWork     time.Time     // as lastProgress, but for heartbeats and the background's unobserved writes
	window       time.Duration // of the present rest
	expected     int           // stalls and restarts under way
	wakings      []time.Time   // when each stall ends
	wrote        map[string]int
	writes       writes
	read         map[string]bool   // the queries of a serial run
	atBoot       map[string]uint64 // by call: the digest of its answer before there was any input
	exits        int               // since the last fault
	atLastFault  int64             // progress
	chores       int               // effects that nobody observes, since the last that somebody does
	lastWrite    string
	effectTimes  []time.Time // each once, in order
	pastMidnight bool        // a serial run has waited for it
	background   bool        // a goroutine that handles no unit has had an effect
	ownLoop      bool        // the service receives messages by itself
	initial      *outcome    // of a serial run, before its input
	left         *outcome    // of a serial run on real time: all that it sent and stored
	uninspected  bool        // Always has not seen the last effect
	mistake      error
	finding      *finding
}

// A finding is a violation, before it is written into the history.
type finding struct {
	kind  model.Kind
	about *unit
	text  string
}

func (f *finding) event() model.Event {
	e := model.Event{Op: model.OpFinding, Note: &model.Note{Kind: f.kind, Text: f.text}}
	if f.about != nil {
		e.ID, e.Sub = f.about.label, f.about.subName()
	}
	return e
}

// open resets the databases and sets the clock. shift moves the clock, so that
// whatever comes from it shows.
func (w *world) open(run *engine.Run, start time.Time, shift bool) error {
	w.run, w.timing = run, w.spec.timing(run.Virtual())
	w.callers, w.names, w.wrote = map[*engine.Actor]*caller{}, map[string]int{}, map[string]int{}
	w.atBoot, w.writes, w.read = map[string]uint64{}, writes{}, map[string]bool{}
	w.internet.Receivers = w.spec.Receivers
	if run.Virtual() {
		// A bubble starts in 2000, and inputs and column defaults speak of today.
		if shift {
			start = start.Add(w.input.eve().Lead + time.Minute + time.Second + time.Millisecond + time.Microsecond)
		}
		time.Sleep(time.Until(start))
		run.Until(0, func() bool { return true })
		w.tellMidnight()
	}
	w.began, w.lastProgress, w.lastWork, w.window = time.Now(), time.Now(), time.Now(), w.quiet
	for i, db := range w.databases {
		var stage *sqlseam.Stage
		if db != nil {
			var err error
			if stage, err = db.Stage(run); err != nil {
				return err
			}
			run.OnAbandon(stage.Close)
		} else if i > 0 {
			stage = w.stages[0]
		}
		w.stages = append(w.stages, stage)
	}
	return w.openFeed()
}

// boot starts every instance, and reports whether the input has somewhere to go.
func (w *world) boot() bool {
	w.run.Calmly(func() {
		for i, part := range w.spec.Parts {
			for range part.Instances {
				w.launch(i)
			}
		}
		w.run.Until(w.quiet, func() bool { return w.over.Load() || w.unready() == nil })
	})
	if err := w.unready(); err != nil && w.run.Err() == nil {
		w.refuse(err)
	}
	return !w.over.Load() && w.run.Err() == nil
}

func (w *world) unready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, in := range w.instances {
		if in.state() == starting {
			return fmt.Errorf("the Start function of %s does not return; run its loops with env.Go", in.name)
		}
	}
	for _, item := range w.input {
		if item.Request && w.server(item.Topic, 0) == nil {
			return fmt.Errorf("nothing handles the requests for %q: %s", item.Topic, w.endpoints())
		}
		if !item.Request && w.feed == nil && !slices.ContainsFunc(w.subs, func(s *subscription) bool { return s.topic == item.Topic }) {
			return fmt.Errorf("nothing subscribes to %q, the topic of %s: %s", item.Topic, item.ID, w.topics())
		}
	}
	return nil
}

func (w *world) topics() string {
	topics := map[string]bool{}
	for _, s := range w.subs {
		topics[s.topic] = true
	}
	return listing(topics, "Start subscribes to ", "call env.Subscribe in Start")
}

func (w *world) endpoints() string {
	endpoints := map[string]model.Handler{}
	for _, in := range w.instances {
		maps.Copy(endpoints, in.endpoints)
	}
	return listing(endpoints, "Start handles ", `call env.Handle in Start, or env.Serve for an endpoint such as "POST /orders"`)
}

func listing[T any](set map[string]T, some, none string) string {
	if len(set) == 0 {
		return none
	}
	return some + strings.Trim(fmt.Sprintf("%q", slices.Sorted(maps.Keys(set))), "[]")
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
	w.closeFeed(instances)
}

// refuse ends the check: the service is set up wrongly.
func (w *world) refuse(mistake error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refuseLocked(mistake)
}

func (w *world) refuseLocked(mistake error) {
	if !w.over.Swap(true) {
		w.mistake = mistake
	}
}

// find records the run's violation, unless it has one.
func (w *world) find(kind model.Kind, about *unit, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over.Swap(true) {
		w.finding = &finding{kind, about, fmt.Sprintf(format, args...)}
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
