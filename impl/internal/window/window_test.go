package window

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// TestRandomWalks moves a log through a window, among lost lanes, expired
// leases and every verb, and checks what the adapters rely on.
func TestRandomWalks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(300) {
			if err := walk(t.Context(), rand.New(rand.NewPCG(seed, 0))); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	})
}

func walk(ctx context.Context, r *rand.Rand) error {
	const total, lease = 40, time.Second
	log := make([]Entry, total)
	for i := range log {
		log[i] = Entry{Message: model.Message{ID: fmt.Sprint(i), Key: []string{"", "a", "b", "c"}[r.IntN(4)]}, Ack: Ack{Seq: uint64(i)}}
	}
	w := New(Config{Lease: lease, Limit: total, Ring: func() {}, Bury: func(context.Context, []Entry) error {
		return []error{nil, errors.New("no confirm")}[r.IntN(2)]
	}})
	type hand struct {
		remote.Turn
		until time.Time
	}
	var hands []hand
	var settled [total]bool
	var floor, sent uint64
	seq := func(t remote.Turn) int { return slices.IndexFunc(log, func(e Entry) bool { return e.ID == t.ID }) }
	lane := w.NewLane()

	for step := uint64(1); floor < total; step++ {
		calm := step > 400
		switch move := r.IntN(20); {
		case step > 20_000:
			return fmt.Errorf("stuck at %d", floor)
		case move < 3:
			n := min(total-sent, r.Uint64N(6))
			lane.Add(log[sent : sent+n])
			sent += n
		case move < 9:
			turns, _, _ := w.Take(ctx, step, 1+r.IntN(3))
			if r.IntN(8) == 0 {
				_ = w.Recall(ctx, step)
				continue
			}
			for _, t := range turns {
				for i, e := range log[:seq(t)] {
					if t.Key != "" && e.Key == t.Key && !settled[i] {
						return fmt.Errorf("%s overtook %s", t.ID, e.ID)
					}
				}
				if slices.ContainsFunc(hands, func(h hand) bool { return t.Key != "" && h.Key == t.Key && time.Now().Before(h.until) }) {
					return fmt.Errorf("key %s has two holders", t.Key)
				}
				hands = append(hands, hand{t, time.Now().Add(lease)})
			}
		case move < 17 && len(hands) > 0:
			at := r.IntN(len(hands))
			verb := []remote.Verb{remote.Remove, remote.Remove, remote.Bury, remote.Return, remote.Renew}[r.IntN(5)]
			stale, err := w.Settle(ctx, verb, []remote.Change{{Turn: &hands[at].Turn, Delay: lease}})
			switch done := len(stale) == 0; {
			case err != nil:
			case verb == remote.Renew && done:
				hands[at].until = time.Now().Add(lease)
			default:
				i := seq(hands[at].Turn)
				settled[i] = settled[i] || done && verb != remote.Return
				hands = slices.Delete(hands, at, at+1)
			}
		case move == 17:
			time.Sleep(lease / 3)
		case move == 18:
			floor = max(floor, lane.Floor())
			if i := slices.Index(settled[:floor], false); i >= 0 {
				return fmt.Errorf("the floor is %d, and %d is not settled", floor, i)
			}
		case move == 19 && !calm:
			lane.Drop()
			floor = max(floor, lane.Floor()*r.Uint64N(2))
			lane, sent = w.NewLane(), floor
		}
	}
	lane.Drop()
	time.Sleep(2 * lease)
	if turns, _, _ := w.Take(ctx, 1, 1); len(turns)+w.count+w.bytes+len(w.tails) != 0 {
		return fmt.Errorf("%d messages and %d keys are left", w.count, len(w.tails))
	}
	return nil
}

func TestStuckMessageKeepsLittleMemory(t *testing.T) {
	w := New(Config{Lease: time.Hour, Limit: 10, Ring: func() {}})
	lane := w.NewLane()
	for i := range uint64(20_000) {
		lane.Add([]Entry{{Message: model.Message{ID: "m"}, Ack: Ack{Seq: i}}})
		if turns, _, _ := w.Take(t.Context(), 1, 1); i > 0 {
			if _, err := w.Settle(t.Context(), remote.Remove, []remote.Change{{Turn: &turns[0]}}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if floor := lane.Floor(); floor != 0 || len(lane.items) > 2000 {
		t.Errorf("the floor is %d, with %d items kept", floor, len(lane.items))
	}
}

func TestFailuresFollowTheStoredMessageAndNotItsID(t *testing.T) {
	for copy, want := range map[uint64]int{1: 2, 2: 0} {
		w := New(Config{Lease: time.Hour, Limit: 10, Ring: func() {}})
		lane := w.NewLane()
		lane.Add([]Entry{{ID: "m", Copy: 1}})
		turns, _, _ := w.Take(t.Context(), 1, 1)
		if _, err := w.Settle(t.Context(), remote.Return, []remote.Change{{Turn: &turns[0], Failed: 2}}); err != nil {
			t.Fatal(err)
		}
		lane.Drop()
		w.NewLane().Add([]Entry{{ID: "m", Copy: copy}})
		if turns, _, _ = w.Take(t.Context(), 2, 1); turns[0].Failures != want {
			t.Errorf("copy %d has %d failures, want %d", copy, turns[0].Failures, want)
		}
	}
}

func TestNewsWaitsForAConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, news, told := New(Config{Ring: func() {}}), errors.New("lost"), make(chan error, 1)
		go func() { told <- w.Notify(t.Context(), news) }()
		synctest.Wait()
		if len(told) > 0 {
			t.Fatal("Notify returned before anyone had heard")
		}
		if _, _, err := w.Take(t.Context(), 1, 1); !errors.Is(err, news) || <-told != nil {
			t.Errorf("Take returned %v", err)
		}
		if _, _, err := w.Take(t.Context(), 1, 1); err != nil {
			t.Errorf("the next Take returned %v", err)
		}
	})
}

func TestLettersDropOnlyTrueRepeats(t *testing.T) {
	letters := Letters{Limit: 10}
	distinct := []model.Message{
		{ID: "a"}, {ID: "b"}, {ID: "a", Key: "k"}, {ID: "a", Payload: []byte("p")}, {ID: "a", Headers: map[string]string{"h": ""}},
	}
	for _, m := range slices.Repeat(distinct, 2) {
		letters.Add(m)
	}
	if len(letters.List) != len(distinct) {
		t.Errorf("it kept %v", letters.List)
	}
}

func TestATurnThatTheServerTookBackIsNotRenewed(t *testing.T) {
	w := New(Config{Lease: time.Hour, Limit: 10, Ring: func() {}})
	lane := w.NewLane()
	lane.Add([]Entry{{ID: "m"}})
	turns, _, _ := w.Take(t.Context(), 1, 1)
	lane.Drop()
	if stale, _ := w.Settle(t.Context(), remote.Renew, []remote.Change{{Turn: &turns[0], Delay: time.Hour}}); len(stale) == 0 {
		t.Error("the lease was renewed")
	}
}
