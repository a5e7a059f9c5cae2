package watch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/model"
)

func TestAnAnswerStandsUntilACheckGivesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answer error
		checks, silent := 0, errors.New("no answer")
		w := New(time.Second, func(context.Context) error { checks++; return answer })
		for i, step := range []struct{ answer, want error }{
			{silent, nil}, {model.ErrRefused, model.ErrRefused}, {silent, model.ErrRefused}, {nil, nil},
		} {
			if answer = step.answer; w.Safe() {
				t.Errorf("step %d: safe without a recent check", i)
			}
			for range 3 {
				if err := w.Err(t.Context()); !errors.Is(err, step.want) || w.Safe() != (err == nil) || checks != i+1 {
					t.Errorf("step %d: got %v after %d checks, want %v", i, err, checks, step.want)
				}
			}
			time.Sleep(Period + time.Millisecond)
		}
		if w.Stop(); !errors.Is(w.Err(t.Context()), model.ErrClosed) {
			t.Error("a check ran after Stop")
		}
	})
}

func TestASlowCheckDoesNotHoldPublishesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var takes time.Duration
		w := New(time.Hour, func(context.Context) error { time.Sleep(takes); takes = time.Minute; return nil })
		defer w.Stop()
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
			if err := w.Err(ctx); err != nil {
				t.Error(err)
			}
			cancel()
			time.Sleep(2 * Period)
		}
	})
}
