package bench

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A round is one run of a load on a newly opened broker.
type round struct {
	load    Load
	target  Target
	traffic *traffic
	repeats repeatRule
	histograms

	tag        tag
	topic      string
	epoch      time.Time
	flowing    chan struct{} // closed after the first ack
	flowingAt  time.Duration
	publishers []*publisher
	subs       []*subscription
	journal    *journal // nil unless the check is full
	lease      time.Duration

	// These change a few times in a round.
	current     atomic.Pointer[model.Broker]
	from, until instant      // the measured span
	restarted   instant      // when the broker was back after a kill
	resumed     instant      // when a message sent after that was first acked
	straggler   atomic.Int64 // when one sent before it was last acked
	stride      atomic.Int64
	stopped     atomic.Bool // publishers start no further batch
	ended       atomic.Bool // nor do consumers
	broken      atomic.Bool // the verdict is in, or the round cannot go on

	_      [64]byte
	window window
	resent sync.Map // of ref: published again after an unknown outcome

	mu         sync.Mutex
	violations []model.Violation
	fatal      error
	lastErr    error
	lastErrAt  time.Duration
	errors     int64
}

// histograms gather the latencies of all the rounds of one target.
type histograms struct{ confirm, endToEnd, lag *histogram }

func newHistograms() histograms { return histograms{newHistogram(), newHistogram(), newHistogram()} }

// An instant is a time in a round that is set once it is known.
type instant struct{ early atomic.Int64 } // how long before never, so that the zero value is never

const never time.Duration = math.MaxInt64

func (i *instant) load() time.Duration { return never - time.Duration(i.early.Load()) }

// set has no effect after the first time.
func (i *instant) set(at time.Duration) { i.early.CompareAndSwap(0, int64(never-at)) }

func newRound(load Load, target Target, traffic *traffic, h histograms) *round {
	r := &round{
		load: load, target: target, traffic: traffic, histograms: h,
		repeats: repeatRuleFor(load, target.Guarantees), tag: newTag(), epoch: time.Now(), flowing: make(chan struct{}),
	}
	r.topic = "bench-" + r.tag.String()
	for i := range load.Publishers {
		r.publishers = append(r.publishers, newPublisher(r, i))
	}
	for i := range load.Subscriptions {
		r.subs = append(r.subs, &subscription{
			r: r, index: i, name: fmt.Sprintf("%s-%d", r.topic, i),
			ledgers: make([]ledger, load.Publishers), unacked: map[ref]error{}, unsure: map[ref]bool{},
		})
	}
	r.window.acked = r.acked
	r.window.size, _ = r.windowBounds()
	r.stride.Store(strideFor(load.Rate))
	return r
}

// windowBounds returns the window's first size and its greatest.
func (r *round) windowBounds() (least, most int64) {
	l := r.load
	// The payloads in flight are kept to what a broker can be expected to hold.
	fit := int64(32 << 20 / max(l.Size, 1))
	calls := int64(l.Batch * l.Publishers)
	least = max(2*calls, min(fit, max(16, 2*int64(l.Consumers))))
	most = max(least, min(fit, max(8192, 4*calls, 8*int64(l.Consumers))))
	if l.Work > 0 { // each message in flight at the end lengthens the drain
		least = min(least, max(int64(l.Batch), 2*int64(l.Consumers*l.Receive)))
	}
	switch {
	case l.Backlog > 0:
		return math.MaxInt64 / 2, math.MaxInt64 / 2
	case l.InFlight > 0:
		return int64(l.InFlight), int64(l.InFlight)
	case l.LoseAcks > 0:
		return most, most // a small one would fill behind the first lost acks, and never grow
	case l.Rate > 0:
		return max(least, min(most, int64(l.Rate/100))), max(most, min(fit, int64(l.Rate)))
	}
	return least, most
}

func (r *round) now() time.Duration   { return time.Since(r.epoch) }
func (r *round) broker() model.Broker { return *r.current.Load() }

// acked counts the messages that the slowest subscription has acked.
func (r *round) acked() int64 {
	n := int64(math.MaxInt64)
	for _, s := range r.subs {
		n = min(n, s.acked.Load())
	}
	return n
}

func (r *round) confirmed() (n int64) {
	for _, p := range r.publishers {
		n += int64(p.confirmed.Load())
	}
	return n
}

// arrived takes note of a timed message that was acked at now.
func (r *round) arrived(now, age time.Duration) {
	if r.load.Backlog == 0 && now-age >= r.from.load() {
		r.endToEnd.record(age, 1)
	}
	if now-age >= r.restarted.load() {
		r.resumed.set(now)
	} else if r.load.Kill {
		r.straggler.Store(int64(now))
	}
}

func (r *round) violate(v model.Violation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.violations) < model.MaxViolations {
		r.violations = append(r.violations, v)
	}
	r.broken.Store(true)
}

// abort ends the round with an error that is no fault of the broker's.
func (r *round) abort(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fatal == nil {
		r.fatal = err
	}
	r.broken.Store(true)
}

// retryPause is short and fixed, since a back-off would add to the time of recovery.
const retryPause = 10 * time.Millisecond

// failed takes note of a call's error, and reports whether to try again.
func (r *round) failed(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	r.mu.Lock()
	r.lastErr, r.lastErrAt = err, r.now()
	r.errors++
	r.mu.Unlock()
	return pause(ctx, retryPause) == nil
}

func pause(ctx context.Context, d time.Duration) error {
	return model.SystemClock{}.Wait(ctx, nil, time.Now().Add(d))
}
