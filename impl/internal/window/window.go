// Package window gives per-key order, leases and attempts to a server that has
// none of them: Kafka, RabbitMQ or JetStream.
//
// Such a server hands an ordered run of messages, a [Lane], to one process at
// a time. A [Window] holds those fetched and not yet settled, and offers the
// oldest of each key to that process's consumers, so that many keys are in
// flight. The server learns of acks a moment later. If the lane is lost first,
// the server sends the messages again, in order.
package window

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those that a Window adds to its server's durability. It does
// not promise one holder at a time: a process that is cut off goes on working
// until it notices, while the server has given its lane to another.
const Guarantees = model.Ordered | model.DeadLetters | model.Leases

// maxBytes is the size of payloads and headers at which a Window has no more [Window.Room].
const maxBytes = 64 << 20

// Limit returns the size of a window for an adapter's Prefetch option.
func Limit(prefetch int) (int, error) {
	if prefetch < 0 || prefetch > 65535 {
		return 0, errors.New("the option Prefetch must be between 0 and 65535")
	}
	return cmp.Or(prefetch, 4096), nil
}

// Config connects a Window to its server.
type Config struct {
	Lease time.Duration
	Limit int
	// Unordered ignores keys.
	Unordered bool
	// Ring wakes a consumer.
	Ring func()
	// Feed fills the window and passes acks on, until ctx ends or it fails.
	// Its lanes are then dropped, and after a failure it is called again.
	Feed func(ctx context.Context, w *Window) error
	// Bury stores dead letters durably.
	Bury func(ctx context.Context, entries []Entry) error
}

// A Window is a [remote.Store] and a [remote.Runner].
type Window struct {
	config  Config
	settled remote.Bell // for Report
	freed   remote.Bell // for Room
	notices chan error  // from Notify to Take

	mu    sync.Mutex
	lanes map[*Lane]bool
	tails map[string]*item // the newest item of each key
	// The oldest item of each key is in one of these. Those in again arrived
	// before those in fresh and go first, which keeps acks close to their order.
	fresh, again, held, resting list
	count, bytes                int
	carried                     map[identity]tally // from dropped lanes
	outage                      error
}

type tally struct{ attempts, failures int }

type item struct {
	Entry
	tally
	lane   *Lane // nil once that is dropped
	behind *item // the next of its key
	token  uint64
	due    time.Time
	size   int32
	lapsed bool
	gone   bool

	list       *list
	prev, next *item
}

// New returns an empty Window.
func New(c Config) *Window {
	return &Window{
		config: c, settled: remote.NewBell(), freed: remote.NewBell(), notices: make(chan error),
		lanes: map[*Lane]bool{}, tails: map[string]*item{}, carried: map[identity]tally{},
	}
}

// Run implements [remote.Runner].
func (w *Window) Run(ctx context.Context) {
	remote.Persist(ctx, func() {
		err := w.config.Feed(ctx, w)
		w.mu.Lock()
		defer w.mu.Unlock()
		for l := range w.lanes {
			w.drop(l)
		}
		if w.outage = err; ctx.Err() != nil {
			w.outage = nil
		}
	})
}

// SetOutage makes Take fail with err whenever it finds nothing. Feed calls it
// with nil once it has reached the server.
func (w *Window) SetOutage(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outage = err
}

// Notify makes one Receive return news, such as that the server has lost
// messages. It waits until one has, so that Feed moves past nothing untold.
func (w *Window) Notify(ctx context.Context, news error) error {
	// A consumer that the bell wakes may look before the news is on offer.
	again := time.NewTicker(10 * time.Millisecond)
	defer again.Stop()
	for {
		w.config.Ring()
		select {
		case w.notices <- remote.Notice{Err: news}:
			return nil
		case <-again.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Room waits until the window can take more, and returns how many messages.
// It returns 0 if ctx ends first. Only Feed calls it.
func (w *Window) Room(ctx context.Context) int {
	for {
		w.mu.Lock()
		room, full := w.config.Limit-w.count, w.bytes >= maxBytes
		w.mu.Unlock()
		if room > 0 && !full {
			return room
		}
		select {
		case <-w.freed:
		case <-ctx.Done():
			return 0
		}
	}
}

// Report calls send after messages have been settled, at most once in each
// period, until it fails or ctx ends.
func (w *Window) Report(ctx context.Context, period time.Duration, send func() error) error {
	for {
		select {
		case <-w.settled:
		case <-ctx.Done():
			return nil
		}
		if err := send(); err != nil {
			return err
		}
		remote.Sleep(ctx, period)
	}
}

// Take implements [remote.Store].
func (w *Window) Take(_ context.Context, token uint64, n int) ([]remote.Turn, time.Duration, error) {
	select {
	case notice := <-w.notices:
		return nil, 0, notice
	default:
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	wait := min(w.wake(&w.held, now), w.wake(&w.resting, now))
	turns := make([]remote.Turn, min(n, w.again.len+w.fresh.len))
	if len(turns) == 0 {
		return nil, wait, w.outage
	}
	due := now.Add(w.config.Lease)
	for i := range turns {
		it := cmp.Or(w.again.front, w.fresh.front)
		it.token = token
		it.attempts++
		w.held.insert(it, due)
		turns[i] = remote.Turn{
			Message: it.Message, Ref: it, Token: token,
			Attempts: it.attempts, Failures: it.failures, Lapsed: it.lapsed,
		}
		it.lapsed = false
	}
	return turns, 0, nil
}

// wake offers again the items of l that are due, and returns the time until
// the next is. An expired turn can still be settled until another begins.
func (w *Window) wake(l *list, now time.Time) time.Duration {
	for it := l.front; it != nil; it = l.front {
		switch {
		case it.due.After(now):
			return it.due.Sub(now)
		case it.lane == nil:
			w.remove(it)
		default:
			it.lapsed = it.token != 0
			w.again.push(it)
		}
	}
	return remote.Forever
}

// Settle implements [remote.Store].
func (w *Window) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) (stale []int, err error) {
	if verb == remote.Bury {
		if err := w.bury(ctx, changes); err != nil {
			return nil, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for i, c := range changes {
		it := c.Ref.(*item)
		switch {
		case it.token != c.Token:
			stale = append(stale, i)
		case it.lane == nil:
			// The server will send it again. All that the turn still did was
			// keep its key from a second consumer in this process.
			w.remove(it)
			stale = append(stale, i)
		case verb == remote.Renew:
			it.failures, it.lapsed = c.Failed, false
			w.held.insert(it, now.Add(c.Delay))
		case verb == remote.Return:
			it.token, it.failures, it.lapsed = 0, c.Failed, false
			w.resting.insert(it, now.Add(c.Delay))
		default:
			it.lane.done = append(it.lane.done, it.Ack)
			w.remove(it)
			it.lane.trim()
		}
	}
	w.settled.Ring()
	w.freed.Ring()
	return stale, nil
}

// bury copies the turns that still stand to the dead letters. Only once that
// is confirmed may the originals go.
func (w *Window) bury(ctx context.Context, changes []remote.Change) error {
	var entries []Entry
	w.mu.Lock()
	due := time.Now().Add(w.config.Lease)
	for _, c := range changes {
		if it := c.Ref.(*item); it.token == c.Token && it.lane != nil {
			it.lapsed = false
			w.held.insert(it, due)
			entries = append(entries, it.Entry)
		}
	}
	w.mu.Unlock()
	if len(entries) == 0 {
		return nil
	}
	if err := w.config.Bury(ctx, entries); err != nil {
		// The cause is only quoted: a refusal may be of one copy among several.
		return errors.New("store a dead letter: " + err.Error())
	}
	return nil
}

// Recall implements [remote.Store].
func (w *Window) Recall(_ context.Context, token uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for it, next := w.held.front, (*item)(nil); it != nil; it = next {
		if next = it.next; it.token != token {
			continue
		}
		it.token = 0
		if it.attempts--; it.lane == nil {
			w.remove(it)
		} else {
			w.again.push(it)
		}
	}
	return nil
}

func (w *Window) keyed(it *item) bool { return it.Key != "" && !w.config.Unordered }

// remove takes the oldest item of a key out, and offers the next.
func (w *Window) remove(it *item) {
	for first := true; it != nil && (first || it.gone); first = false {
		w.discard(it)
		if it.behind == nil && w.keyed(it) {
			delete(w.tails, it.Key)
		}
		it, it.behind = it.behind, nil
	}
	if it != nil {
		w.again.push(it)
	}
}

// discard stops counting and offering it, but leaves it in its key's chain.
func (w *Window) discard(it *item) {
	if !it.gone {
		it.unlink()
		w.count--
		w.bytes -= int(it.size)
		it.gone, it.token, it.Payload, it.Headers, it.Raw = true, 0, nil, nil, nil
	}
}
