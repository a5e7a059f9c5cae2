package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// Handle registers the handler of an endpoint.
func (in *Instance) Handle(endpoint string, h model.Handler) {
	in.world.mu.Lock()
	defer in.world.mu.Unlock()
	if in.endpoints == nil {
		in.endpoints = map[string]model.Handler{}
	}
	in.endpoints[endpoint] = h
}

// Serve registers the handler of every endpoint that is a method and a path.
func (in *Instance) Serve(h http.Handler) {
	in.world.mu.Lock()
	defer in.world.mu.Unlock()
	in.handler = h
}

// endpoint returns the handler for a request, or nil. The caller holds mu.
func (in *Instance) endpoint(name string) model.Handler {
	method, path, _ := strings.Cut(name, " ")
	handler := in.handler
	if h, ok := in.endpoints[name]; ok || handler == nil || !strings.HasPrefix(path, "/") {
		return h
	}
	return func(ctx context.Context, m model.Message) error {
		req := httptest.NewRequestWithContext(ctx, method, path, bytes.NewReader(m.Payload))
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", m.ID)
		for name, value := range m.Headers {
			req.Header.Set(name, value)
		}
		answer := httptest.NewRecorder()
		if handler.ServeHTTP(answer, req); answer.Code >= http.StatusBadRequest {
			return fmt.Errorf("status %d%s", answer.Code, prefixed(": ", strings.TrimSpace(answer.Body.String())))
		}
		return nil
	}
}

// server returns the n'th instance, in rotation, that is up and has the
// endpoint, or nil. The caller holds mu.
func (w *world) server(endpoint string, n int) *Instance {
	servers := slices.DeleteFunc(slices.Clone(w.instances), func(in *Instance) bool {
		return in.state() != up || in.endpoint(endpoint) == nil
	})
	if len(servers) == 0 {
		return nil
	}
	return servers[n%len(servers)]
}

// send hands the input to the service. In a serial run nothing is handled yet.
func (w *world) send() {
	var messages []int
	w.mu.Lock()
	for i, item := range w.Items {
		tries := 1
		if !item.Request {
			messages, tries = append(messages, i), 0
		} else if w.serial != nil {
			tries = w.serial.Allowed.tries(i + 1).Most
		}
		for range tries {
			w.add(item.Message, nil, item.ID, i+1)
		}
	}
	if w.mu.Unlock(); w.serial == nil {
		w.startRequests(nil)
	}
	w.transport.send(messages)
}

// holdBack may delay an item of the input, so that timers fire or keys expire
// before it arrives. It returns what a story says of that, or "".
func (w *world) holdBack(a *engine.Actor, may bool) string {
	if !may || w.serial != nil {
		return ""
	}
	if fault, _ := a.Ask(chaos.OpPublish, chaos.SetOf(chaos.Stall)); fault == chaos.None {
		return ""
	}
	defer w.expectIn(w.lease / 2)()
	a.Sleep(w.lease / 2)
	return "it comes after a while"
}

// startRequests starts those that wait for no other: at first, or once after has ended.
func (w *world) startRequests(after *Unit) {
	w.mu.Lock()
	var due []*Unit
	for i, u := range w.units {
		if u.IsRequest() && u.State == queue.Waiting && (after == nil || u.Follows(after)) &&
			!slices.ContainsFunc(w.units[:i], func(earlier *Unit) bool { return u.Follows(earlier) && !earlier.Finished() }) {
			due = append(due, u)
		}
	}
	w.mu.Unlock()
	for _, u := range due {
		w.startRequest(u)
	}
}

// calmTries is how many of its last tries meet no fault, if a caller is declared to retry.
const calmTries = 3

// retryWaits returns how long a caller waits before each further try. The second
// outlasts an outage. One that is declared to retry goes on until the faults are long over.
func (w *world) retryWaits() []time.Duration {
	switch {
	case !w.Retries || w.serial != nil:
		return nil
	case w.spec.CallersRetry:
		return []time.Duration{w.backoff, w.lease + w.backoff, w.quiet, w.quiet, w.quiet, w.patience}
	}
	return []time.Duration{w.backoff, w.lease + w.backoff}
}

// A try is one sending of a request.
type try struct {
	unit *Unit
	// server picks the instance, and waits are the caller's before each further try.
	server int
	waits  []time.Duration
	note   model.Note
	ended  atomic.Bool
}

func (w *world) startRequest(u *Unit) {
	w.run.Go(w.name(u.Label, false), func(a *engine.Actor) {
		again := slices.ContainsFunc(w.Items[:u.Item-1], func(item Item) bool { return item.Request && item.ID == u.ID })
		note := model.Note{Text: "calls " + u.Topic, Fault: w.holdBack(a, u.Item > 1 && w.Paced || again)}
		w.request(a, &try{unit: u, server: u.Item - 1, waits: w.retryWaits(), note: note})
	})
}

// request makes t, if there is one, and the tries that follow it.
func (w *world) request(a *engine.Actor, t *try) {
	for w.callerOf(a).recovers = true; t != nil; {
		in, h := w.admit(a, t.unit, t.server)
		if in == nil {
			return
		}
		e := t.unit.event(model.OpStep, a.Name())
		e.Note = &t.note
		w.run.Record(e)
		t = in.answer(a, t, h)
	}
}

// admit waits for an instance that takes the request. It returns none if the run is over.
func (w *world) admit(a *engine.Actor, u *Unit, nth int) (in *Instance, h model.Handler) {
	find := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if in = w.server(u.Topic, nth); in != nil {
			h = in.endpoint(u.Topic)
		}
		return in != nil && !w.engaged() || w.over.Load()
	}
	for a.Await(find); !w.over.Load() && (!find() || !in.admit()); {
		a.Await(find)
	}
	if w.over.Load() {
		return nil, nil
	}
	return in, h
}

var errNoAnswer = errors.New("the service died before it answered")

// answer has h handle t, and returns the next try, if any, once that is due.
func (in *Instance) answer(a *engine.Actor, t *try, h model.Handler) *try {
	w, u := in.world, t.unit
	w.mu.Lock()
	u.State, u.Turns = queue.Held, 1
	w.ledger.effects++
	w.mu.Unlock()
	// A dead instance's handler may never return, as when it waits for a lock in that instance's memory.
	in.OnCrash(func() {
		if !t.ended.Load() && !w.over.Load() {
			w.run.Go(w.name(u.Label+"-caller", false), func(a *engine.Actor) {
				a.Sleep(w.backoff / 2)
				w.request(a, in.end(a, t, errNoAnswer))
			})
		}
	})
	ctx, cancel := context.WithCancel(in.Context)
	return in.end(a, t, in.handle(ctx, w.callerOf(a), &attempt{unit: u, cancel: cancel}, h, queue.Clone(u.Message)))
}

// end gives the caller its answer, unless it has one. It returns as answer does.
func (in *Instance) end(a *engine.Actor, t *try, err error) (next *try) {
	w, u, text := in.world, t.unit, "succeeds"
	if t.ended.Swap(true) {
		return nil
	}
	w.mu.Lock()
	if u.State = queue.Done; in.state() == dead {
		err = errNoAnswer
	}
	if err != nil {
		u.State, text, u.LastErr = queue.Failed, "fails"+w.aside(err), err
	}
	if err != nil && len(t.waits) > 0 {
		next = &try{
			unit: w.add(u.Message, nil, u.Label, u.Item), server: t.server + 1, waits: t.waits[1:],
			note: model.Note{Text: "calls " + u.Topic + " again", Fault: chaos.RequestRetried.Phrase()},
		}
		next.unit.State = queue.Held
	}
	w.ledger.end(u)
	w.activity.stir()
	w.mu.Unlock()
	e := u.event(model.OpStep, a.Name())
	e.Note = &model.Note{Text: text}
	w.run.Record(e)
	if in.dismiss(); w.serial == nil && next == nil {
		w.startRequests(u)
	}
	if err == nil {
		// What it has promised must now outlive the instance.
		_, _ = in.enter(context.Background(), seam.Step{Op: chaos.OpAck, Text: "anything else happens", Sealed: true}, true)
	}
	if next != nil {
		if w.spec.CallersRetry && len(t.waits) <= calmTries {
			w.run.Calm()
		}
		defer w.expectIn(t.waits[0])()
		a.Sleep(t.waits[0])
	}
	return next
}
