package brokercheck

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// dropTimeout is a little less than the time that actors get to finish.
const dropTimeout = 12 * time.Second

// maxFalseStarts is how many starts in a row the disk's faults may spoil. A
// restart takes no time, so the calm would never come to end such a loop.
const maxFalseStarts = 20

var powerFaults = chaos.SetOf(chaos.PowerLoss, chaos.TornWrite)

// supervise is the actor that starts the broker, and starts it again after a crash.
func (w *world) supervise(a *engine.Actor) {
	for first := true; !w.over(); first = false {
		l := w.start(first)
		if l == nil {
			if w.falseStarts.Add(1); w.done.Load() {
				return
			}
			continue
		}
		w.falseStarts.Store(0)
		a.Await(func() bool { return w.life.Load() != l || w.diskFailed.Load() })
		// A broker may stop for good after a disk error, and an operator would then restart it.
		if w.diskFailed.Load() && !a.AwaitFor(w.Lease/2, func() bool { return l.ctx.Err() != nil }) {
			w.crash(brokerName, chaos.None, 0)
		}
		w.close(l)
	}
}

func (w *world) close(l *life) {
	if l.twin != nil {
		_ = l.twin.Close() // first, or its consumers could create again what Drop removes
	}
	if d, ok := l.broker.(interface{ Drop(context.Context) error }); ok && (w.over() || w.Server != nil) {
		ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
		defer cancel()
		if err := d.Drop(ctx); err != nil {
			w.mu.Lock()
			w.doubt = fmt.Sprintf("what the run created under the prefix %s could not be removed: %v", w.prefix, err)
			w.mu.Unlock()
		}
	}
	_ = l.broker.Close() // after a crash its disk is gone, so it may well fail
}

// start opens the broker. It returns nil if that failed or the broker crashed meanwhile.
func (w *world) start(first bool) *life {
	l := &life{ctx: serial.WithCancel(w.run.Context())}
	w.mu.Lock()
	d, restarts := w.disk, w.restarts
	w.latest = l
	w.mu.Unlock()
	w.diskFailed.Store(false)

	broker, err := w.open(l.ctx, d)
	if l.broker = broker; err == nil && w.Server != nil {
		var twin model.Broker
		if twin, err = w.open(l.ctx, d); err == nil {
			l.twin = twin
		} else {
			l.ctx.Cancel()
			w.close(l)
		}
	}

	w.mu.Lock()
	crashed := w.restarts != restarts
	switch {
	case err == nil && !crashed:
		w.life.Store(l)
		w.mu.Unlock()
		return l
	case crashed, w.diskFailed.Load():
	case w.flipped:
		// Refusing to open damaged data is the right answer.
		w.situations |= DamageReported
		w.finished = true
		w.done.Store(true)
	case first:
		w.fatal = fmt.Errorf("opening the broker: %w", err)
		w.done.Store(true)
	default:
		w.run.Record(finding(model.Lost, "", "", "the broker does not open again after its crash\n%v", err))
		w.done.Store(true)
	}
	w.mu.Unlock()
	if l.ctx.Cancel(); err == nil {
		w.close(l)
	} else if !crashed && !w.done.Load() {
		w.crash(brokerName, chaos.None, 0)
	}
	return nil
}

// open calls the factory, and refuses a broker that cannot be what was declared.
func (w *world) open(ctx context.Context, d model.Disk) (model.Broker, error) {
	env := w.env
	env.Disk = d
	broker, err := w.Open(ctx, env, w.prefix, w.load.Variant)
	w.guard.count("in Open")
	_, delays := broker.(model.Delayer)
	switch _, letters := broker.(model.DeadLetterer); {
	case err != nil:
		return nil, err
	case broker == nil:
		return nil, errors.New("its Open returned neither a broker nor an error")
	case !letters && w.Guarantees.Has(model.DeadLetters):
		_ = broker.Close() // the mistake below is what the user needs to hear
		return nil, fmt.Errorf("it declares dead-lettering, but %T is not a model.DeadLetterer", broker)
	case !delays && w.Guarantees.Has(model.Delays):
		_ = broker.Close() // as above
		return nil, fmt.Errorf("it declares model.Delays, but %T is not a model.Delayer: it has no method PublishAfter", broker)
	}
	return broker, nil
}

// yield is the broker's hook.
func (w *world) yield() {
	if w.guard.stops("calls Setup.Yield") {
		return
	}
	a := w.run.Self(brokerName, "")
	if w.run.Narrating() && !w.run.Live() {
		a.IfPaused(&model.Note{Text: "is inside the broker", At: yieldSite(), Fault: chaos.Pause.Phrase()})
	}
	offer := w.crashOffer()
	if w.Server == nil && w.Guarantees.Has(model.Leases) {
		offer = offer.With(chaos.Stall)
	}
	f, arg := a.Step(chaos.OpYield, offer)
	if f != chaos.Stall {
		w.maybeCrash(f, arg)
		return
	}
	// A lease may now end before its delivery has left the broker.
	w.stalledUntil.Store(w.run.Now().Add(w.pastLease()).UnixNano())
	w.mu.Lock()
	w.upsets++
	w.mu.Unlock()
	note := noteOf(f)
	if w.run.Narrating() {
		note = &model.Note{Text: "is inside the broker", At: yieldSite(), Fault: f.Phrase()}
	}
	w.run.Record(model.Event{Op: model.OpStep, By: a.Name(), Note: note})
	a.Sleep(w.pastLease())
}

func yieldSite() string {
	pcs := make([]uintptr, 1)
	runtime.Callers(3, pcs) // Callers, yieldSite, yield
	frame, _ := runtime.CallersFrames(pcs).Next()
	return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
}

// crashOffer returns the crashes that can happen now. A torn write is left to
// the disk's own steps, where there is a write to tear.
func (w *world) crashOffer() chaos.Faults {
	if w.life.Load() == nil {
		return chaos.Faults{}
	}
	return w.crashes.Minus(chaos.SetOf(chaos.TornWrite))
}

// maybeCrash carries f out if it is a crash of the broker, and reports whether it was.
func (w *world) maybeCrash(f chaos.Fault, arg uint32) bool {
	if !w.crashes.Has(f) {
		return false
	}
	w.crash(brokerName, f, arg)
	return true
}

// crash fences the broker off from its disk and its clients. Without a fault
// it is an operator's restart.
func (w *world) crash(by string, f chaos.Fault, arg uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	backlog := killedWithBacklog
	switch f {
	case chaos.PowerLoss:
		w.disk, backlog = w.disk.PowerLoss(uint64(arg)*2), powerLostWithBacklog
	case chaos.TornWrite:
		w.disk, backlog = w.disk.PowerLoss(uint64(arg)*2+1), powerLostWithBacklog
	default:
		w.disk = w.disk.Kill()
	}
	if f == chaos.BitFlip && w.disk.FlipBit(uint64(arg)) {
		w.flipped = true
	}
	w.disk.Before = w.askDisk
	if f == chaos.None {
		w.tell(by, "is restarted", f)
	} else {
		w.run.Record(model.Event{Op: model.OpCrash, By: by, Note: noteOf(f)})
	}
	w.died(backlog)
	w.life.Store(nil)
	w.latest.ctx.Cancel()
}

// died notes a death of the broker, which is the situation backlog if it held messages.
func (w *world) died(backlog Situation) {
	// A simulated crash cannot touch what a broker keeps off the simulated disk.
	if w.unsettled.Load() > 0 && (w.Server != nil || w.diskUsed.Load()) {
		w.situations |= backlog
	}
	w.restarts++
	w.unsettle()
}

// beforeDisk is asked before each call that changes the disk.
func (w *world) beforeDisk(op disk.Op) disk.Fault {
	if w.guard.stops("writes to Setup.Disk") {
		return disk.Fail
	}
	if !w.diskUsed.Load() {
		w.diskUsed.Store(true)
	}
	if w.falseStarts.Load() >= maxFalseStarts {
		return disk.None
	}
	step, offer := chaos.OpWrite, w.crashes.Minus(chaos.SetOf(chaos.BitFlip))
	trouble := chaos.DiskFull
	syncs := op.Kind == disk.Sync || op.Kind == disk.SyncDir
	if syncs {
		step, trouble = chaos.OpSync, chaos.SyncFailed
	}
	if !offer.Intersect(powerFaults).Empty() && (syncs || op.Grows) {
		offer = offer.With(trouble)
	}
	f, arg := w.run.Ask(diskName, step, offer, w.diskHint())
	if f == chaos.None {
		return disk.None
	}
	if w.maybeCrash(f, arg) {
		return disk.None // the disk is fenced, so the call fails
	}
	w.tell(diskName, "is asked to "+step.String(), f)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.upsets++
	w.diskFailed.Store(true)
	if f == chaos.SyncFailed {
		return disk.Fail
	}
	return disk.Full
}
