package brokercheck

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/serial"
	"github.com/ackward-dev/ackward/model"
)

// A world is the state of one run.
type world struct {
	*System
	load   Workload
	run    *engine.Run
	prefix string
	// crashes are the ways in which a step may bring the broker down.
	crashes chaos.Faults
	// guard is nil unless this run looks for goroutines of the broker's.
	guard *guard
	// These hold functions that are made once, and not at every restart.
	env     model.Env
	isUp    func() bool
	askDisk func(disk.Op) disk.Fault

	// life is the running broker, or nil while it is down.
	life atomic.Pointer[life]
	// These are read by the conditions that actors wait for.
	subscribed, publishing, busy atomic.Int32
	confirms, unsettled, absent  atomic.Int32
	done, enough, piling         atomic.Bool
	diskUsed, diskFailed         atomic.Bool
	// inPublish counts the calls of Publish that have not returned.
	inPublish atomic.Int32
	// falseStarts counts the starts of the broker that have failed since the last good one.
	falseStarts atomic.Int32
	// stalledUntil is when the last stall inside the broker ends, in Unix nanoseconds.
	stalledUntil atomic.Int64

	// mu guards the rest. It is never held across a step or a call to the broker.
	mu   serial.Mutex
	disk *disk.Disk
	// latest is the life that is running, or whose Open has been called.
	latest   *life
	messages []messageState
	subs     []subState
	receipts uint64
	// tick orders the moments that the ledger compares.
	tick int64
	// progress counts the steps towards the run's end, which deliveries alone are not.
	progress, deliveries int
	// restarts counts the broker's deaths; upsets those and every other fault
	// that may end a hold or an attempt unseen. upsetAt is the tick of the last.
	restarts, upsets        int
	upsetAt                 int64
	upset                   bool
	flipped, cured, probing bool
	calls                   []call
	// lastErr is the latest error from the broker, and lastCall what goes before it in a report.
	lastCall string
	lastErr  error

	situations Situation
	finished   bool
	// excused says that the run stood still for a reason that the contract allows.
	excused bool
	doubt   string
	fatal   error
}

// A life is the broker from one start to its crash.
type life struct {
	broker model.Broker
	// twin, on a server, is a second client with the same prefix.
	twin model.Broker
	ctx  *serial.Context
}

// client returns the broker that the nth publisher or consumer uses.
func (l *life) client(n int) model.Broker {
	if l.twin != nil && n%2 == 1 {
		return l.twin
	}
	return l.broker
}

// A messageState is what the publishers know of a message.
type messageState struct {
	model.Message
	delay time.Duration
	// headersWrong says that a finding has been made about its headers.
	headersWrong bool
	// lent is the copy of the payload that the broker gets, so that one which
	// writes on it does not change what is expected.
	lent      []byte
	firstSent time.Time
	sentTick  int64
	// copies counts the publishes that were not refused, and stored those known to have acted.
	copies, stored int
	confirmedTick  int64
}

// orderKey is the key in whose order m has a place, or "".
func (m *messageState) orderKey() string {
	if m.delay > 0 {
		return ""
	}
	return m.Key
}

// A subState is what the consumers know of a subscription.
type subState struct {
	name, topic string
	// since is the tick at which it came to exist, or 0.
	since     int64
	fates     []fate
	holds     []hold
	consumers []*consumer
	// closes counts consumers that left, which may reset a count of attempts.
	closes int
	probes []string // the ids of the probes that have arrived
}

// A fate is what has happened to one message in one subscription.
type fate struct {
	owed, applied, dead, wasDead bool
	// deliveries and nacks count since the last revival.
	deliveries, nacks int
	// nackers has a bit for each consumer, or on a server each client, with a nack among those.
	nackers uint16
	trail   *trail // nil on virtual time
	// upsets is the world's count at that revival.
	upsets      int
	lastReceipt uint64
	// shakyAck is the tick of an ack that was confirmed after its turn may have ended.
	shakyAck  int64
	revivedAt int64
}

func (f *fate) open() bool { return f.owed && !f.applied && !f.dead }

func newWorld(old *world, s *System, load Workload, run *engine.Run) *world {
	if old == nil {
		old = &world{}
	}
	w := &world{System: s, load: load.within(s.Guarantees), run: run, calls: old.calls[:0]}
	if w.mu.Off = run.Serial(); w.mu.Off {
		w.disk = disk.NewSerial(old.disk)
	} else {
		w.disk = disk.New()
	}
	w.env = model.Env{Clock: run, Yield: w.yield}
	w.isUp, w.askDisk = func() bool { return w.life.Load() != nil }, w.beforeDisk
	if !s.Guarantees.Has(model.DeadLetters) {
		w.load.Poison = 0
	}
	if w.load.Echo = load.Echo && s.Guarantees.Has(model.Dedup); w.load.Echo {
		w.load.Batch = 1 // a batch claims an order that the other publisher may have undone
	}
	w.load.Unattended = load.Unattended && run.Virtual()
	w.load.LateJoin = load.LateJoin && load.Subscriptions > 1
	if s.Server == nil && s.Guarantees.Has(model.SurvivesKill) {
		w.crashes = w.crashes.With(chaos.BrokerCrash)
	}
	if s.Server == nil && s.Guarantees.Has(model.SurvivesPowerLoss) {
		w.crashes = w.crashes.Union(powerFaults)
	}
	if s.Server == nil && s.Guarantees.Has(model.ReportsDamage) {
		w.crashes = w.crashes.With(chaos.BitFlip)
	}
	w.piling.Store(load.Backlog && !w.crashes.Empty() && run.Virtual())
	w.disk.Before = w.askDisk
	w.messages = resized(old.messages, load.Messages)
	for i := range w.messages {
		m, state := w.load.message(i), &w.messages[i]
		*state = messageState{Message: m, lent: append(state.lent[:0], m.Payload...), delay: w.load.delayOf(i, s.Lease)}
	}
	w.subs = resized(old.subs, load.Subscriptions)
	for i := range w.subs {
		sub := &w.subs[i]
		*sub = subState{name: subNames[i], topic: load.topicOf(i), fates: resized(sub.fates, load.Messages), holds: sub.holds[:0], consumers: sub.consumers[:0]}
		clear(sub.fates)
	}
	return w
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (w *world) nextTick() int64 {
	w.tick++
	return w.tick
}

func (w *world) anyOwed() bool {
	return slices.ContainsFunc(w.subs, func(s subState) bool {
		return slices.ContainsFunc(s.fates, func(f fate) bool { return f.owed })
	})
}

// change applies a change to a fate, and keeps the count of open ones.
func (w *world) change(f *fate, apply func()) {
	was := f.open()
	apply()
	if is := f.open(); is && !was {
		w.unsettled.Add(1)
	} else if was && !is {
		w.unsettled.Add(-1)
	}
	w.progress++
}

func (w *world) over() bool { return w.run.Context().Err() != nil }

// up waits for the broker, and returns nil once the run is over.
func (w *world) up(a *engine.Actor) *life {
	for !w.over() {
		if l := w.life.Load(); l != nil {
			return l
		}
		a.Await(w.isUp)
	}
	return nil
}

// callContext bounds a call on real time, where a stalled network would hold it for ever.
func (w *world) callContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.run.Virtual() {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, max(8*w.Lease, 5*time.Second))
}

// backOff waits before the next try after the failure of a call, longer for each failure in a row.
func (w *world) backOff(a *engine.Actor, failures int, call string, err error) {
	w.mu.Lock()
	w.lastCall, w.lastErr = call, err
	w.mu.Unlock()
	a.Sleep(w.Lease / 64 << min(failures, 5))
}

// pastLease is a time in which every lease ends.
func (w *world) pastLease() time.Duration { return w.Lease * 3 / 2 }

// tell adds a line to the story.
func (w *world) tell(by, text string, f chaos.Fault) {
	if text == "" {
		w.run.Record(model.Event{Op: model.OpStep, By: by, Note: noteOf(f)})
	} else {
		w.run.Record(model.Event{Op: model.OpStep, By: by, Note: &model.Note{Text: text, Fault: f.Phrase()}})
	}
}
