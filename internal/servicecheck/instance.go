package servicecheck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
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

var (
	errHandlerExited = errors.New("the handler's goroutine exited")
	errInjected      = errors.New("injected failure")
)

func isCancel(err error) bool { return errors.Is(err, context.Canceled) }

// An Instance is one life of one copy of a service, from Start to its crash or
// stop. props.Env documents its exported names.
type Instance struct {
	Context context.Context
	DB      *sql.DB
	HTTP    *http.Client
	Broker  model.Broker
	Prefix  string

	world  *world
	part   int
	name   string
	sql    *sqlseam.Client
	cancel context.CancelFunc
	killed chan struct{}
	life   atomic.Int32
	// loops counts the functions of Go that have not returned, and busy the
	// messages and requests that are being handled for the service.
	loops, busy atomic.Int32
	// pinned counts the calls that the end of Context must wait for.
	pinned    atomic.Int32
	afterlife atomic.Int32 // calls made since it died

	// The world's lock guards the rest.
	endpoints map[string]model.Handler
	handler   http.Handler
	graceful  bool           // it has something to do on a graceful stop
	cutShort  bool           // a call has failed because Context had ended
	offeredAt map[string]int // by resource: the world's effects when an outage was last on offer; "" for a crash
	served    int            // when it was last given a message
}

func (in *Instance) state() lifeState { return lifeState(in.life.Load()) }

// launch starts an instance of a part.
func (w *world) launch(part int) {
	in := &Instance{world: w, part: part, killed: make(chan struct{}), offeredAt: map[string]int{}}
	in.name = w.name(w.spec.Parts[part].Name, false)
	in.Context, in.cancel = context.WithCancel(context.Background())
	in.HTTP, in.Broker, in.Prefix = w.internet.Client(in), broker{in}, w.prefix
	if stage := w.stages[part]; stage != nil {
		in.sql = stage.Client(in)
		in.DB = in.sql.DB()
	}
	done := w.expect()
	w.mu.Lock()
	w.instances = append(w.instances, in)
	over, again := w.over.Load(), len(w.units) > 0
	w.mu.Unlock()
	if over {
		in.kill(false)
		in.dispose()
		return
	}
	w.run.Go(in.name, func(a *engine.Actor) {
		defer done()
		defer func() {
			if p := recover(); p == nil || in.state() == dead {
				return
			} else if cause := fmt.Errorf("the Start function of %s panicked%s: %v%s", in.name, prefixed(" at ", callSite()), p, in.nilHint()); again {
				in.exit(a, cause) // what the faults have left behind is to blame, and not the set-up
			} else {
				w.refuse(cause)
			}
		}()
		w.callerOf(a).boots = true
		w.spec.Parts[part].Start(in)
		in.life.CompareAndSwap(int32(starting), int32(up))
	})
}

func (in *Instance) nilHint() string {
	if in.DB == nil {
		return " (env.DB is nil, since the service has no Database)"
	}
	return ""
}

// kill fences the instance, and reports whether it was alive. What it holds is
// delivered again, and costs an attempt if charge is set.
func (in *Instance) kill(charge bool) bool {
	if lifeState(in.life.Swap(int32(dead))) == dead {
		return false
	}
	close(in.killed)
	if in.sql != nil {
		in.sql.Fence()
	}
	in.world.dropConsumers(in, charge)
	in.endContext()
	return true
}

// endContext ends Context if its time has come. A graceful stop first lets the
// handlers finish, as a server's shutdown does.
func (in *Instance) endContext() {
	if state := in.state(); in.pinned.Load() == 0 && (state == dead || state == stopping && in.busy.Load() == 0) {
		in.cancel()
	}
}

// dispose frees what is left of a dead instance. Until its pool closes, a loop
// that ignores its context still comes by the gate, which can end it.
func (in *Instance) dispose() {
	if in.DB != nil && in.world.run.Virtual() {
		time.AfterFunc(30*time.Second, func() { in.DB.Close() })
	} else if in.DB != nil {
		in.DB.Close()
	}
}

func (in *Instance) crash() {
	if in.world.feed != nil {
		in.crashWithClient()
	} else if in.kill(true) {
		in.world.launch(in.part)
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
				in.exit(a, fmt.Errorf("panic: %v%s", p, prefixed(" at ", callSite())))
			}
		}()
		if err := f(in.Context); err != nil {
			in.exit(a, err)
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
	w.exits++
	exits := w.exits
	w.mu.Unlock()
	if w.serial {
		w.refuse(fmt.Errorf("%s ends the service though nothing was made to fail: %w", a.Name(), cause))
	} else if exits > maxExits {
		w.find(model.Stuck, nil, "%s\n%s: %v", keepsExiting, a.Name(), cause)
	}
	w.run.Record(model.Event{Op: model.OpCrash, By: a.Name(), Note: &model.Note{Text: "exits" + w.aside(cause)}})
	defer w.expect()()
	if in.kill(true) {
		a.Sleep(w.backoff)
		w.launch(in.part)
	}
}

// aside words an error for a story. Other runs leave it out, since it may hold generated values.
func (w *world) aside(err error) string {
	if err == nil || !w.run.Narrating() {
		return ""
	}
	return ": " + err.Error()
}
