package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// A trial makes random calls to a store, and compares it with a queue for each
// key. The runs of props.CheckBroker are too small to make a store park much.
type trial struct {
	*testing.T
	shape
	ctx    context.Context
	random *rand.Rand
	store  *store

	sent   []model.Message
	queues map[string][]*entry
	turns  []remote.Turn // not settled, and some that are stale
	dead   []model.Message
}

type entry struct {
	model.Message
	token              uint64
	attempts, failures int
	away               bool // until time passes
}

// A shape is the most keys, and the most messages in a publish, a take and a settlement.
type shape struct{ keys, publish, take, settle int }

func TestStoreAgreesWithAModel(t *testing.T) {
	url := server.ForTest(t, server.Config{Kind: server.Postgres, Settings: map[string]string{"fsync": "off"}}).DirectURL()
	for i, s := range []shape{{5, 40, 4, 4}, {60, 3, 3, 1}, {300, 100, 100, 200}, {5000, 10, 10, 3}, {5000, 1000, 1000, 1000}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			r := newTrial(t, url, s, uint64(i))
			for range min(900, 60_000/s.publish) {
				r.step()
			}
			r.drain()
		})
	}
	t.Run("stretches", func(t *testing.T) {
		r := newTrial(t, url, shape{keys: 2000, publish: 100, take: 40, settle: 40}, 0)
		whole := 0
		for range 400 {
			r.turns = nil
			r.take(1 + r.random.IntN(r.shape.take))
			taken := slices.Clone(r.turns)
			if len(taken) == 0 {
				r.publish()
			} else if r.random.IntN(2) == 0 {
				r.step()
			}
			if len(taken) > 1 && r.count("turns") == 0 {
				whole++
			}
			r.settle(remote.Remove, r.turns)
			r.settle(remote.Remove, taken)
			r.passTime()
		}
		if whole < 50 {
			t.Errorf("only %d takes got by without a turn", whole)
		}
		r.drain()
	})
	t.Run("a long queue for one key is parked", func(t *testing.T) {
		r := newTrial(t, url, shape{keys: 2, publish: 100}, 0)
		for len(r.sent) < 600 {
			r.publish()
		}
		if r.take(3); r.count("parked") < 600 {
			t.Error("the waiting messages are still read at each take")
		}
		r.drain()
	})
	t.Run("a held message keeps no pages but its own", func(t *testing.T) {
		r := newTrial(t, url, shape{keys: 1 << 30, publish: 2}, 0)
		for range 200 {
			r.publish()
			r.take(2)
			r.settle(remote.Remove, slices.Clone(r.turns[1:]))
			r.turns = r.turns[:1]
		}
		if n := r.count("pages"); n > 2 {
			t.Errorf("%d pages are left", n)
		}
		r.drain()
	})
}

func newTrial(t *testing.T, url string, s shape, seed uint64) *trial {
	r := &trial{T: t, shape: s, ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0)), queues: map[string][]*entry{}}
	_, err := remote.Open(r.ctx, "", url, []string{"postgres"}, Options{Prefix: t.Name(), Lease: time.Hour, ConnectTimeout: time.Minute},
		func(ctx context.Context, addr remote.Address, config remote.Config) (*remote.Broker, error) {
			d, err := newDriver(addr, config)
			r.ok(err)
			t.Cleanup(func() { d.Close() })
			_, err = d.prepare(ctx, false)
			r.ok(err)
			s, err := d.Subscribe(ctx, "t", "s", nil)
			r.store, _ = s.(*store)
			return nil, err
		})
	r.ok(err)
	return r
}

func (r *trial) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *trial) count(table string) (n int) {
	r.ok(r.store.pool.QueryRow(r.ctx, r.store.sql("SELECT count(*) FROM {schema}."+table)).Scan(&n))
	return n
}

func (r *trial) step() {
	switch n := r.random.IntN(100); {
	case n < 20:
		r.publish()
	case n < 55:
		r.take(1 + r.random.IntN(r.shape.take))
	case n < 80:
		r.settle(remote.Remove, r.pick())
	case n < 94:
		r.settle([]remote.Verb{remote.Return, remote.Renew, remote.Bury}[n%3], r.pick())
	case n < 96:
		r.recall()
	case n < 98:
		r.revive()
	default:
		r.passTime()
	}
}

func (r *trial) enqueue(m model.Message) {
	r.queues[m.Key] = append(r.queues[m.Key], &entry{Message: m})
}

func (r *trial) publish() {
	var msgs []model.Message
	for range 1 + r.random.IntN(r.shape.publish) {
		if len(r.sent) > 0 && r.random.IntN(2*r.shape.publish+10) == 0 {
			msgs = append(msgs, r.sent[r.random.IntN(len(r.sent))])
			continue
		}
		m := model.Message{ID: fmt.Sprint("m", len(r.sent)), Key: fmt.Sprint(r.random.IntN(r.keys))}
		repeats := r.random.IntN(8)
		if r.random.IntN(100) == 0 {
			repeats = pageSize
		}
		m.Payload = bytes.Repeat([]byte(m.ID), repeats)
		msgs, r.sent = append(msgs, m), append(r.sent, m)
		r.enqueue(m)
	}
	r.ok(r.store.Publish(r.ctx, "t", msgs))
}

// holder returns the entry of a turn, unless that is stale.
func (r *trial) holder(t remote.Turn) *entry {
	if queue := r.queues[t.Key]; len(queue) > 0 && queue[0].ID == t.ID && queue[0].token == t.Token {
		return queue[0]
	}
	return nil
}

func (r *trial) take(n int) {
	token := r.random.Uint64() | 1
	turns, wait, err := r.store.Take(r.ctx, token, n)
	if r.ok(err); len(turns) > n {
		r.Fatalf("asked for %d and got %d", n, len(turns))
	}
	for _, t := range turns {
		queue := r.queues[t.Key]
		if len(queue) == 0 || queue[0].ID != t.ID || queue[0].away {
			r.Fatalf("%s came out of turn", t.ID)
		}
		e := queue[0]
		if e.attempts++; !bytes.Equal(t.Payload, e.Payload) || t.Attempts != e.attempts || t.Failures != e.failures || t.Lapsed != (e.token != 0) {
			r.Fatalf("%s came changed, or with the wrong counts", t.ID)
		}
		e.token, e.away = token, true
	}
	if r.turns = append(r.turns, turns...); len(turns) == 0 && wait > 0 {
		for _, queue := range r.queues {
			if !queue[0].away {
				r.Fatalf("%s is free and was not offered", queue[0].ID)
			}
		}
	}
}

// pick chooses turns: neighbours, or any. A few stay, to be named again when stale.
func (r *trial) pick() (picked []remote.Turn) {
	n := min(len(r.turns), 1+r.random.IntN(r.shape.settle))
	from, gaps, kept := r.random.IntN(len(r.turns)-n+1), r.random.IntN(3), r.turns[:0]
	for i, t := range r.turns {
		chosen := i >= from && len(picked) < n && r.random.IntN(gaps+1) == 0
		if chosen {
			picked = append(picked, t)
		}
		if !chosen || r.random.IntN(20) == 0 {
			kept = append(kept, t)
		}
	}
	r.turns = kept
	r.random.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
	return picked
}

func (r *trial) settle(verb remote.Verb, turns []remote.Turn) {
	var changes []remote.Change
	var want []int
	for i, t := range turns {
		c := remote.Change{Turn: &t, Failed: r.random.IntN(2), Delay: time.Duration(r.random.IntN(2)) * time.Hour}
		changes = append(changes, c)
		switch e := r.holder(t); {
		case e == nil:
			want = append(want, i)
		case verb == remote.Return:
			e.token = 0
			fallthrough
		case verb == remote.Renew:
			e.failures, e.away = c.Failed, c.Delay > 0
		default:
			if r.queues[t.Key] = r.queues[t.Key][1:]; len(r.queues[t.Key]) == 0 {
				delete(r.queues, t.Key)
			}
			if verb == remote.Bury {
				r.dead = append(r.dead, e.Message)
			}
		}
	}
	if len(changes) > 0 {
		stale, err := r.store.Settle(r.ctx, verb, changes)
		if r.ok(err); !slices.Equal(stale, want) {
			r.Fatalf("%s: %v are stale, want %v", verb, stale, want)
		}
	}
}

func (r *trial) recall() {
	if len(r.turns) == 0 {
		return
	}
	token := r.turns[len(r.turns)-1].Token
	r.ok(r.store.Recall(r.ctx, token))
	for _, queue := range r.queues {
		if e := queue[0]; e.token == token {
			e.token, e.away, e.attempts = 0, false, e.attempts-1
		}
	}
}

func (r *trial) revive() {
	letters, err := r.store.DeadLetters(r.ctx, "s", len(r.dead)+1)
	r.ok(err)
	ids := map[string]bool{}
	for _, m := range letters {
		ids[m.ID] = true
		i := slices.IndexFunc(r.dead, func(d model.Message) bool { return d.ID == m.ID && d.Key == m.Key && bytes.Equal(d.Payload, m.Payload) })
		if i < 0 {
			r.Fatalf("%s is not dead, or has changed", m.ID)
		}
		r.enqueue(r.dead[i])
		r.dead = slices.Delete(r.dead, i, i+1)
	}
	if len(r.dead) > 0 {
		r.Fatalf("%s is missing from the dead letters", r.dead[0].ID)
	}
	r.ok(r.store.Revive(r.ctx, "s", ids))
}

// passTime ends every lease and every rest.
func (r *trial) passTime() {
	for _, table := range []string{"turns", "cursors"} {
		_, err := r.store.pool.Exec(r.ctx, r.store.sql("UPDATE {schema}."+table+" SET due = due - interval '1 day'"))
		r.ok(err)
	}
	for _, queue := range r.queues {
		queue[0].away = false
	}
}

// drain acks everything, after which nothing must be stored.
func (r *trial) drain() {
	r.revive()
	for r.passTime(); len(r.queues) > 0; {
		r.turns = nil
		r.take(remote.MaxBatch)
		r.settle(remote.Remove, r.turns)
	}
	r.take(1)
	for _, table := range []string{"pages", "turns", "parked", "dead"} {
		if n := r.count(table); n > 0 {
			r.Errorf("%d rows are left in %s", n, table)
		}
	}
}
