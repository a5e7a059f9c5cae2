package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

func TestRefusedMessageHoldsUpOnlyItsKey(t *testing.T) {
	poison := func(m model.Message) bool { return m.ID == "b2" }
	for name, answer := range map[string]func([]model.Message) error{
		"whole call": failing(errLarge, poison),
		"part of the call": func(msgs []model.Message) error {
			at := slices.IndexFunc(msgs, poison)
			if at < 0 {
				return nil
			}
			errs := make(model.BatchError, len(msgs))
			for i := at; i < len(msgs); i++ {
				if msgs[i].Key == "b" {
					errs[i] = errLarge
				}
			}
			return errs
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, f fixture) {
				r := recorder{answer: answer}
				f.commit("a1 b1 b2 a2 b3 c1")
				f.flush(&r, "a1 b1 a2 c1")
				f.commit("b4 a3")
				f.retryNow()
				f.flush(&r, "a1 b1 a2 c1 a3")

				failures, err := f.Failures(t.Context(), 10)
				must(t, err)
				if len(failures) != 1 || failures[0].ID != "b2" || failures[0].Attempts < 2 || failures[0].Reason != errLarge.Error() {
					t.Fatalf("failures are %+v, want b2", failures)
				}
				for id, want := range map[string]bool{"b2": true, "b3": false} {
					if found, err := f.Discard(t.Context(), id); found != want || err != nil {
						t.Fatalf("Discard(%s) = %v, %v", id, found, err)
					}
				}
				f.flush(&r, "a1 b1 a2 c1 a3 b3 b4")
			})
		})
	}
}

func TestBlockedBacklogLongerThanABatch(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) {
		f := setUp(t, db, driver, outbox.Options{Batch: 2})
		r := recorder{answer: failing(errors.New("no answer\x00\xff"), func(m model.Message) bool { return m.ID == "a1" })}
		f.commit("a1 a2 a3 a4 a5 b1")
		_, _ = f.Flush(t.Context(), &r)
		f.flush(&r, "b1")
		r.answer = nil
		f.retryNow()
		f.flush(&r, "b1 a1 a2 a3 a4 a5")
	})
}

func TestOutageCostsFewCallsAndLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		var msgs []model.Message
		for i := range 200 {
			msgs = append(msgs, model.Message{ID: fmt.Sprint(i), Topic: "t"})
		}
		must(t, f.begin(msgs...).Commit())
		down := fmt.Errorf("%w: %w", model.ErrRefused, &net.OpError{Op: "dial", Err: errors.New("nobody listens")})
		var r recorder
		for range 3 {
			r = recorder{answer: func([]model.Message) error { return down }}
			if _, err := f.Flush(t.Context(), &r); !errors.Is(err, down) || r.calls > 2*33 { // retries, and new messages
				t.Fatalf("%d calls ended with %v", r.calls, err)
			}
			f.retryNow()
		}
		r = recorder{}
		if n, err := f.Flush(t.Context(), &r); n != len(msgs) || err != nil || r.calls > 12 {
			t.Fatalf("%d calls sent %d and ended with %v", r.calls, n, err)
		}
	})
}

func TestManyFailingMessagesHoldUpNoOtherKey(t *testing.T) {
	for cause, flushes := range map[error]int{errLarge: 1, errors.New("too large"): 6} {
		t.Run(cause.Error(), func(t *testing.T) {
			each(t, func(t *testing.T, f fixture) {
				msgs := load(1100) // more than a batch
				for i := range msgs {
					msgs[i].Key = msgs[i].ID
				}
				must(t, f.begin(append(msgs, named("a1")...)...).Commit())
				r := recorder{answer: failing(cause, func(m model.Message) bool { return m.ID != "a1" })}
				for range flushes - 1 {
					_, _ = f.Flush(t.Context(), &r)
				}
				f.flush(&r, "a1")
				f.pending(len(msgs))
			})
		})
	}
}

type publishFunc func(context.Context, ...model.Message) error

func (f publishFunc) Publish(ctx context.Context, msgs ...model.Message) error {
	return f(ctx, msgs...)
}

func TestPublishThatHangsDelaysOtherKeysOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, sqltest.Open(t, "sqlite"), "sqlite", outbox.Options{Lease: 10 * time.Second})
		f.commit("a1 " + strings.Repeat("b1 ", 100))
		ctx, stop := context.WithTimeout(t.Context(), time.Minute) // of virtual time
		defer stop()
		hangs := 0
		must(t, f.Relay(ctx, publishFunc(func(ctx context.Context, msgs ...model.Message) error {
			if msgs[0].ID == "a1" {
				hangs++
				<-ctx.Done()
			}
			return ctx.Err()
		})))
		if f.pending(1); hangs > 6 {
			t.Errorf("the relay spent %d s of a minute on one message", 5*hangs)
		}
	})
}

func TestFrozenRelayRepeatsButLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.commit("a1")
		var r recorder
		r.answer = func([]model.Message) error {
			r.answer = nil
			f.flush(&r, "") // the turn is taken
			sqltest.Exec(t, f.db, `UPDATE ackward_outbox_turn SET since = -1`)
			f.commit("a2")
			f.flush(&r, "a1 a2")
			f.commit("a3") // must not get a1's number
			return nil
		}
		f.flush(&r, "a1 a2 a1 a3")
	})
}

func TestTimesFromAWrongClockBlockNothing(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.commit("a1")
		nextYear := time.Now().AddDate(1, 0, 0).UnixNano()
		sqltest.Exec(t, f.db, `UPDATE ackward_outbox_turn SET since = $1`, -nextYear)
		sqltest.Exec(t, f.db, `UPDATE ackward_outbox SET attempts = 1, retry_at = $1`, nextYear)
		f.flush(&recorder{}, "a1")
	})
}

func TestStoppingRelayFinishesItsTurn(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.commit("a1")
		ctx, stop := context.WithCancel(t.Context())
		r := recorder{answer: func([]model.Message) error { stop(); return nil }}
		must(t, f.Relay(ctx, &r))
		f.commit("a2")
		f.flush(&r, "a1 a2")
	})
}

func TestRelayEndsWithTheBroker(t *testing.T) {
	each(t, func(t *testing.T, f fixture) {
		f.commit("a1")
		if err := f.Relay(t.Context(), &recorder{answer: func([]model.Message) error { return model.ErrClosed }}); !errors.Is(err, model.ErrClosed) {
			t.Fatalf("got %v", err)
		}
		f.flush(&recorder{}, "a1")
	})
}

func TestAddWakesOneOfSeveralRelays(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sql.DB, driver string) {
		const perKey = 10
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var r recorder
		var relays errgroup.Group
		var boxes []fixture
		for range 3 {
			f := setUp(t, db, driver, outbox.Options{Poll: time.Hour})
			boxes = append(boxes, f)
			relays.Go(func() error { return f.Relay(ctx, &r) })
		}
		var want []string
		for i := range perKey * len(boxes) {
			want = append(want, fmt.Sprint("a", i))
			boxes[i%len(boxes)].commit(want[i])
		}
		eventually(t, func() bool { return len(strings.Fields(r.String())) >= len(want) })
		stop()
		must(t, relays.Wait())
		boxes[0].flush(&r, strings.Join(want, " "))
	})
}
