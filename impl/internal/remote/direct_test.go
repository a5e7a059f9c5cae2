package remote

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// silent is a Direct whose server never answers.
type silent struct{ Driver }

func (silent) Pipelines()   {}
func (silent) Close() error { return nil }

func (silent) PublishDirect(_ string, _ []model.Message, wait Wait) error { return wait(nil) }

func TestADirectPublishEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 64 * time.Second
		b := New(silent{}, Config{Timeout: timeout}, 0, 0)
		ends := func(ctx context.Context, want error, least, most time.Duration) {
			began := time.Now()
			err := b.Publish(ctx, model.Message{ID: "a", Topic: "t"})
			if took := time.Since(began); !errors.Is(err, want) || model.OutcomeOf(err, 0) != model.Unknown || took < least || took > most {
				t.Errorf("got %v after %v, want %v after %v to %v", err, took, want, least, most)
			}
		}
		for range 10 {
			go ends(t.Context(), context.DeadlineExceeded, timeout-time.Second, timeout)
			time.Sleep(300 * time.Millisecond)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		ends(ctx, context.Canceled, time.Second, time.Second)

		time.Sleep(timeout)
		time.AfterFunc(time.Second, func() { b.Close() })
		ends(t.Context(), errInterrupted, time.Second, time.Second)
	})
}
