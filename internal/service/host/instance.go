package host

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

type lifeState int32

const (
	starting lifeState = iota
	up
	stopping
	dead
)

// maxExits bounds the restarts of a service that keeps exiting with no fault to blame.
const maxExits = 50

// errStopping is the cause with which an instance's context ends. It tells that
// end from a time-out or a cancellation of the service's own.
var errStopping = fmt.Errorf("%w", context.Canceled)

func endedByStop(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errStopping) }

// An Instance is one life of one copy of a service, from Start to its crash or
// stop. It is the [seam.Gate] of its calls. props.Env documents its exported names.
type Instance struct {
	Context context.Context

	world   *world
	part    int
	name    string
	process queue.Process
	cancel  context.CancelCauseFunc
	killed  chan struct{}
	life    atomic.Int32
	// loops counts the functions of Go that have not returned, and busy the
	// messages and requests that are being handled for the service.
	loops, busy atomic.Int32
	// pinned counts the calls that the end of Context must wait for.
	pinned    atomic.Int32
	lateCalls atomic.Int32 // made since it died

	// The world's lock guards the rest.
	endpoints      map[string]model.Handler
	handler        http.Handler
	onCrash, onEnd []func()
	graceful       bool // it has something to do on a graceful stop
	cutShort       bool // a call has failed because Context had ended
	// offeredAt holds the count of effects when a fault was last on offer that is the same until the next.
	offeredAt map[offered]int
}

func (in *Instance) state() lifeState { return lifeState(in.life.Load()) }

// Broker returns the world's queue as the instance sees it.
func (in *Instance) Broker() model.Broker { return broker{in} }

// Address returns where a client of the service's own finds its broker, and what its names begin with.
func (in *Instance) Address() (url, prefix string) { return in.world.transport.address() }

// Connect returns a client of the seam's resource. If that cannot be opened the
// check is over, and Connect panics.
func (in *Instance) Connect(s *Seam) any {
	r, err := in.world.resources.get(s)
	if err != nil {
		in.world.refuse(err)
		panic(err)
	}
	return r.connect(in)
}

// OnCrash implements [seam.Gate].
func (in *Instance) OnCrash(f func()) {
	in.world.mu.Lock()
	late := in.state() == dead
	if !late {
		in.onCrash = append(in.onCrash, f)
	}
	if in.world.mu.Unlock(); late {
		f()
	}
}

// OnEnd implements [seam.Gate].
func (in *Instance) OnEnd(f func()) {
	in.world.mu.Lock()
	defer in.world.mu.Unlock()
	in.onEnd = append(in.onEnd, f)
}

// Shared returns the run's value of that name.
func (in *Instance) Shared(name string, create func() any) any {
	w := in.world
	w.mu.Lock()
	v, ok := w.shared[name]
	w.mu.Unlock()
	if ok {
		return v
	}
	v = create() // with no lock held, as it may call Shared
	w.mu.Lock()
	defer w.mu.Unlock()
	if first, ok := w.shared[name]; ok {
		return first
	}
	if w.shared == nil {
		w.shared = map[string]any{}
	}
	w.shared[name], w.ledger.HasShared = v, true
	return v
}

// launch starts an instance of a part.
func (w *world) launch(part int) {
	in := &Instance{world: w, part: part, killed: make(chan struct{}), offeredAt: map[offered]int{}}
	in.name = w.name(w.spec.Parts[part].Name, false)
	in.Context, in.cancel = context.WithCancelCause(context.Background())
	done := w.expect()
	w.mu.Lock()
	w.instances = append(w.instances, in)
	over, again := w.over.Load(), len(w.units) > 0
	w.mu.Unlock()
	if over {
		in.kill(false)
		return
	}
	w.run.Go(in.name, func(a *engine.Actor) {
		defer done()
		defer func() {
			if p := recover(); p == nil || in.state() == dead {
				return
			} else if cause := fmt.Errorf("the Start function of %s panicked%s: %v%s", in.name, prefixed(" at ", callSite("")), p, w.spec.Parts[part].NilHint()); again {
				in.exit(a, cause) // what the faults have left behind is to blame, and not the set-up
			} else {
				w.refuse(cause)
			}
		}()
		if w.callerOf(a).boots = true; in.state() != dead {
			w.spec.Parts[part].Start(in)
		}
		in.life.CompareAndSwap(int32(starting), int32(up))
	})
}

// NilHint returns a likely cause of a panic in the part's code, or "".
func (p Part) NilHint() string {
	if p.Database == nil {
		return " (env.DB is nil, since the service has no Database)"
	}
	return ""
}

// kill fences the instance, and reports whether it was alive. What it holds is
// delivered again, and costs an attempt if charge is set.
func (in *Instance) kill(charge bool) bool {
	w := in.world
	if lifeState(in.life.Swap(int32(dead))) == dead {
		return false
	}
	close(in.killed)
	w.mu.Lock()
	fences := in.onCrash
	w.mu.Unlock()
	for _, fence := range fences {
		fence()
	}
	in.dropConsumers(charge)
	in.endContext()
	return true
}

func (in *Instance) dropConsumers(charge bool) {
	w := in.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.Drop(&in.process, charge && !w.over.Load())
	w.disengage()
}

// endContext ends Context if its time has come. A graceful stop first lets the
// handlers finish, as a server's shutdown does.
func (in *Instance) endContext() {
	if state := in.state(); in.pinned.Load() == 0 && (state == dead || state == stopping && in.busy.Load() == 0) {
		in.cancel(errStopping)
	}
}

// dispose closes the clients of a dead instance. Until then, a loop that ignores
// its context still comes by the gate, which can end it.
func (in *Instance) dispose() {
	closeAll := func() {
		in.world.mu.Lock()
		closers := in.onEnd
		in.world.mu.Unlock()
		for _, f := range closers {
			f()
		}
	}
	if in.world.run.Virtual() {
		time.AfterFunc(30*time.Second, closeAll)
	} else {
		closeAll()
	}
}

// stop shuts the instance down gracefully, and then starts another.
func (in *Instance) stop() {
	if !in.life.CompareAndSwap(int32(up), int32(stopping)) {
		return
	}
	w := in.world
	in.endContext()
	done := w.expect()
	w.run.Go(w.name("supervisor", false), func(a *engine.Actor) {
		defer done()
		// No stall may use up the grace, or the stop would turn into a crash.
		a.AwaitFor(w.patience/2, func() bool { return in.state() == dead || in.loops.Load()+in.busy.Load() == 0 })
		if in.kill(false) {
			w.run.Record(model.Event{Op: model.OpCrash, By: in.name, Note: &model.Note{Text: "has stopped, and starts again"}})
			w.launch(in.part)
		}
	})
}

// admit counts one more message or request in hand, unless the instance is going down.
func (in *Instance) admit() bool {
	in.busy.Add(1)
	if in.state() <= up {
		return true
	}
	in.dismiss()
	return false
}

func (in *Instance) dismiss() {
	in.busy.Add(-1)
	in.endContext()
	in.world.mu.Lock()
	defer in.world.mu.Unlock()
	in.world.disengage()
}

// engaged reports whether a handler must wait for another. The caller holds mu.
func (w *world) engaged() bool {
	return w.Alone && slices.ContainsFunc(w.instances, func(in *Instance) bool { return in.state() != dead && in.busy.Load() > 0 })
}

// disengage lets the next handler go. The caller holds mu.
func (w *world) disengage() {
	for _, s := range w.queue.Subscriptions {
		if w.Alone {
			w.queue.Dispatch(s)
		}
	}
}

// Go runs f as an actor that a graceful stop waits for.
func (in *Instance) Go(name string, f func(context.Context) error) {
	w := in.world
	w.mu.Lock()
	in.graceful = true
	w.mu.Unlock()
	in.loops.Add(1)
	w.run.Go(w.name(name, false), func(a *engine.Actor) {
		defer in.loops.Add(-1)
		defer func() {
			// Go's own way with a panic is to end the process, which is a crash like any other.
			if p := recover(); p != nil {
				in.exit(a, fmt.Errorf("panic: %v%s", p, prefixed(" at ", callSite(""))))
			}
		}()
		me := w.callerOf(a)
		me.recovers, me.loop = true, name
		if err := f(in.Context); err != nil {
			in.exit(a, err)
		} else if me.failed && in.state() == up {
			w.run.Record(model.Event{Op: model.OpStep, By: a.Name(), Note: &model.Note{Text: "returns, and nothing starts it again"}})
		}
	})
}

// exit restarts an instance that gave up by itself.
func (in *Instance) exit(a *engine.Actor, cause error) {
	w := in.world
	if in.state() > up {
		return
	}
	w.mu.Lock()
	w.activity.exits++
	exits := w.activity.exits
	w.mu.Unlock()
	if w.serial != nil {
		w.refuse(fmt.Errorf("%s ends the service though nothing was made to fail: %w", a.Name(), cause))
	} else if exits > maxExits {
		w.find(finding.New(finding.KeepsExiting, "the service exits again and again\n%s: %v", a.Name(), cause))
	}
	w.run.Record(model.Event{Op: model.OpCrash, By: a.Name(), Note: &model.Note{Text: "exits" + w.aside(cause)}})
	defer w.expect()()
	if in.kill(true) {
		a.Sleep(w.backoff)
		w.launch(in.part)
	}
}
