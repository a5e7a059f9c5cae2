package outbox_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func (f fixture) commitAfter(delay time.Duration, ids string) {
	f.t.Helper()
	tx := f.begin()
	must(f.t, f.AddAfter(f.t.Context(), tx, delay, traced(ids)...))
	must(f.t, tx.Commit())
}

func TestDelayedMessageWaitsForItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, sqltest.Open(t, "sqlite"), "sqlite", outbox.Options{})
		f.commitAfter(model.MaxDelay, "a1")
		f.commitAfter(-time.Hour, "a2")
		var r recorder
		time.Sleep(model.MaxDelay - time.Nanosecond)
		f.flush(&r, "a2")
		f.pending(0)
		time.Sleep(time.Nanosecond)
		f.pending(1)
		f.flush(&r, "a2 a1")
	})
}

func TestDelayedMessageHasNoPlaceInItsKey(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		r := recorder{answer: failing(errLarge, func(m model.Message) bool { return m.ID == "a2" || m.ID == "b1" })}
		f.commitAfter(time.Hour, "a1")
		f.commitAfter(time.Nanosecond, "a2 a3")
		f.failed("")
		f.commit("b1")
		f.flush(&r, "a3")
		f.failed("a2 b1")
		f.commit("a4")
		f.flush(&r, "a3 a4")
		f.commitAfter(time.Nanosecond, "b2")
		f.flush(&r, "a3 a4 b2")
		if got := r.got[0].Headers["trace"]; got != "a3" {
			t.Errorf("the header is %q", got)
		}

		tx := f.begin()
		if err := f.AddAfter(t.Context(), tx, model.MaxDelay+1, named("c1")...); !errors.Is(err, model.ErrRefused) {
			t.Errorf("a delay above the limit: got %v", err)
		}
		must(t, tx.Rollback())
	})
}
