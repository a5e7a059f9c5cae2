package history

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Recorder writes a history as it happens. It is safe for concurrent use.
//
// Record a publish, ack or nack before its call, and anything else after what
// it reports. Then no line claims an order that did not hold.
type Recorder struct {
	mu   sync.Mutex
	w    io.Writer
	enc  encoder
	err  error
	subs []*recordedSub
}

// NewRecorder returns a Recorder that passes each call's lines to w in one
// Write and buffers nothing, so a process that is killed leaves a whole file.
func NewRecorder(w io.Writer) *Recorder { return &Recorder{w: w} }

// Record appends events, with the time. After an error it writes nothing more,
// since a history with a gap would accuse correct code; see [Recorder.Err].
func (r *Recorder) Record(events ...model.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil && len(events) > 0 {
		r.err = r.enc.write(r.w, events, time.Now())
	}
}

// Err returns the error that ended the recording, if one did.
func (r *Recorder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Drained ends the history: it records the dead letters of the brokers that
// were wrapped, which must still be open, and then that nothing more will
// arrive. It returns an error if the history is not complete.
func (r *Recorder) Drained(ctx context.Context) error {
	r.mu.Lock()
	subs := slices.Clone(r.subs)
	r.mu.Unlock()
	for _, sub := range subs {
		if err := sub.recordDead(ctx); err != nil {
			return err
		}
	}
	r.Record(model.Event{Op: model.OpDrained})
	return r.Err()
}

// sub returns the state that all consumers of a subscription share. Dead
// letters are read through the latest broker, since earlier ones may be closed.
func (r *Recorder) sub(name string, letters model.DeadLetterer) *recordedSub {
	r.mu.Lock()
	i := slices.IndexFunc(r.subs, func(s *recordedSub) bool { return s.name == name })
	if i < 0 {
		i = len(r.subs)
		r.subs = append(r.subs, &recordedSub{recorder: r, name: name, dead: map[string]bool{}, open: map[string]map[string]bool{}})
	}
	sub := r.subs[i]
	r.mu.Unlock()

	sub.mu.Lock()
	defer sub.mu.Unlock()
	sub.letters = letters
	return sub
}
