package history_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

// A shelf keeps the latest publish for later, and has no other method.
type shelf struct {
	model.Broker
	delay time.Duration
	msgs  []model.Message
}

func (s *shelf) PublishAfter(_ context.Context, delay time.Duration, msgs ...model.Message) error {
	s.delay, s.msgs = delay, msgs
	return nil
}

func TestWrapOffersWhatItsBrokerDoes(t *testing.T) {
	for want, inner := range map[[2]bool]model.Broker{
		{false, false}: struct{ model.Broker }{},
		{true, false}:  &shelf{},
		{false, true}: struct {
			model.Broker
			model.DeadLetterer
		}{},
		{true, true}: struct {
			*shelf
			model.DeadLetterer
		}{},
	} {
		b := history.NewRecorder(nil).Wrap(inner, "shop", model.Terms{})
		_, delays := b.(model.Delayer)
		_, revives := b.(model.DeadLetterer)
		if got := [2]bool{delays, revives}; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestOnlyADelayedMessageMayBeOvertaken(t *testing.T) {
	headers := map[string]string{"trace": "1"}
	for delay, want := range map[time.Duration]string{time.Minute: "held", 0: "violated", -time.Minute: "violated"} {
		var file bytes.Buffer
		var inner shelf
		rec := history.NewRecorder(&file)
		rec.Record(model.Event{Op: model.OpSubscribe, Topic: "t", Sub: "s"})
		later := rec.Wrap(&inner, "shop", model.Terms{}).(model.Delayer)
		if err := later.PublishAfter(t.Context(), delay, model.Message{ID: "a", Key: "k", Topic: "t", Headers: headers}); err != nil {
			t.Fatal(err)
		}
		if inner.delay != delay || !maps.Equal(inner.msgs[0].Headers, headers) {
			t.Errorf("the broker got %+v", inner)
		}
		rec.Record(model.Event{Op: model.OpPublish, ID: "b", Key: "k", Topic: "t"},
			model.Event{Op: model.OpEffect, ID: "b", Sub: "s"}, model.Event{Op: model.OpEffect, ID: "a", Sub: "s"})
		if r, err := history.Check(t.Context(), 0, history.Source{Reader: &file}); err != nil || fmt.Sprint(r.Verdict) != want {
			t.Errorf("a delay of %v: got %+v, %v", delay, r, err)
		}
	}
}
