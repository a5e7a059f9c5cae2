package servicecheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/internal/seam"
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
	for i, item := range w.input {
		if item.Request {
			w.units = append(w.units, &unit{Message: item.Message, label: item.ID, item: i + 1})
		} else {
			messages = append(messages, i)
		}
	}
	w.mu.Unlock()
	publish := func(i int, by string, note *model.Note) {
		if w.feed != nil {
			w.queueForFeed(i)
			return
		}
		m := w.input[i].Message
		w.mu.Lock()
		defer w.mu.Unlock()
		w.run.Record(model.Event{Op: model.OpPublish, ID: m.ID, Key: m.Key, Topic: m.Topic, By: by, Note: note})
		w.store(m, m.ID, i+1)
	}
	if !w.serial {
		w.startRequests(nil)
	}
	if w.serial || w.feed != nil || len(messages) == 0 {
		for _, i := range messages {
			publish(i, "publisher", nil)
		}
		return
	}
	w.run.Go(w.name("publisher", false), func(a *engine.Actor) {
		for n, i := range messages {
			publish(i, a.Name(), w.delay(a, n > 0 && w.paced))
		}
	})
}

// delay may hold back an item of the input, so that timers fire or keys expire before it arrives.
func (w *world) delay(a *engine.Actor, may bool) *model.Note {
	if !may || w.serial {
		return nil
	}
	if fault, _ := a.Ask(chaos.OpPublish, chaos.SetOf(chaos.Stall)); fault == chaos.None {
		return nil
	}
	defer w.expect()()
	w.willWake(w.lease / 2)
	a.Sleep(w.lease / 2)
	return &model.Note{Fault: "it comes after a while"}
}

// startRequests starts those that wait for no other: at first, or once after has ended.
func (w *world) startRequests(after *unit) {
	w.mu.Lock()
	var due []*unit
	for i, u := range w.units {
		if u.sub == nil && u.state == waiting && (after == nil || u.follows(after)) &&
			!slices.ContainsFunc(w.units[:i], func(earlier *unit) bool { return u.follows(earlier) && !earlier.finished() }) {
			due = append(due, u)
		}
	}
	w.mu.Unlock()
	for _, u := range due {
		w.startRequest(u)
	}
}

var errNoAnswer = errors.New("the service died before it answered")

func (w *world) startRequest(u *unit) {
	w.run.Go(w.name(u.label, false), func(a *engine.Actor) {
		retry := slices.ContainsFunc(w.input[:u.item-1], func(item Item) bool { return item.Request && item.ID == u.ID })
		note := w.delay(a, u.item > 1 && w.paced || retry)
		var in *Instance
		var h model.Handler
		find := func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			if in = w.server(u.Topic, u.item-1); in != nil {
				h = in.endpoint(u.Topic)
			}
			return in != nil && !w.engaged() || w.over.Load()
		}
		for a.Await(find); !w.over.Load() && (!find() || !in.admit()); {
			a.Await(find)
		}
		if in == nil || w.over.Load() {
			return
		}
		e := u.event(model.OpStep, a.Name())
		if e.Note = (&model.Note{Text: "calls " + u.Topic}); note != nil {
			e.Note.Fault = note.Fault
		}
		w.run.Record(e)
		in.answer(a, u, h)
	})
}

func (in *Instance) answer(a *engine.Actor, u *unit, h model.Handler) {
	w := in.world
	w.mu.Lock()
	u.state, u.turns = held, 1
	w.effects++
	w.mu.Unlock()
	err := errNoAnswer
	defer func() {
		w.mu.Lock()
		state, text := done, "succeeds"
		if in.state() == dead {
			err = errNoAnswer
		}
		if err != nil {
			state, text, u.lastErr = failed, "fails"+w.aside(err), err
		}
		w.end(u, state)
		w.mu.Unlock()
		e := u.event(model.OpStep, a.Name())
		e.Note = &model.Note{Text: text}
		w.run.Record(e)
		if in.dismiss(); !w.serial {
			w.startRequests(u)
		}
		if err == nil {
			// What it has promised must now outlive the instance.
			_, _ = in.enter(context.Background(), seam.Step{Op: chaos.OpAck, Text: "anything else happens", Sealed: true}, true)
		}
	}()
	m := u.Message
	m.Payload = bytes.Clone(m.Payload)
	ctx, cancel := context.WithCancel(in.Context)
	err = in.handle(ctx, w.callerOf(a), &attempt{unit: u, cancel: cancel}, h, m)
}
