package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

// A trial makes random calls to a store, and compares it with a queue for each
// key. The runs of props.CheckBroker are too small to make a store index much.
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
	url := sqltest.PostgresURL(t) + "&synchronous_commit=off"
	for i, s := range []shape{{5, 40, 4, 4}, {60, 3, 3, 1}, {300, 100, 100, 200}, {5000, 10, 10, 3}, {5000, 1000, 1000, 1000}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			r := newTrial(t, url, s, uint64(i))
			for range min(900, 60_000/s.publish) {
				r.step()
			}
			r.drain()
		})
	}
}

func newTrial(t *testing.T, url string, s shape, seed uint64) *trial {
	r := &trial{T: t, shape: s, ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0)), queues: map[string][]*entry{}}
	_, err := remote.Open(r.ctx, "", url, []string{"postgres"}, Options{Prefix: t.Name(), Lease: time.Hour, ConnectTimeout: time.Minute},
		func(ctx context.Context, addr remote.Address, config remote.Config) (*remote.Broker, error) {
			d, _, err := newDriver(ctx, ctx, addr, config, false)
			r.ok(err)
			t.Cleanup(func() { d.Close() })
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

// repeat makes a call, and sometimes again, as if its reply had been lost.
func (r *trial) repeat(call func()) {
	if call(); r.random.IntN(8) == 0 {
		call()
	}
}

func (r *trial) step() {
	switch n := r.random.IntN(100); {
	case n < 3:
		r.publishForLater()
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
	r.queues[laneOf(m)] = append(r.queues[laneOf(m)], &entry{Message: m})
}

// laneOf names the queue of m. A message without a key has its own.
func laneOf(m model.Message) string { return cmp.Or(m.Key, m.ID) }

// publishForLater gives the message no key, since a revived one would join it.
func (r *trial) publishForLater() {
	m := model.Message{ID: fmt.Sprint("m", len(r.sent)), Headers: map[string]string{"late": "yes"}}
	r.sent = append(r.sent, m)
	r.enqueue(m)
	r.queues[m.ID][0].away = true
	r.repeat(func() { r.ok(r.store.PublishAfter(r.ctx, "t", time.Hour, []model.Message{m})) })
}

func (r *trial) publish() {
	var msgs []model.Message
	for range 1 + r.random.IntN(r.shape.publish) {
		if len(r.sent) > 0 && r.random.IntN(2*r.shape.publish+10) == 0 {
			msgs = append(msgs, r.sent[r.random.IntN(len(r.sent))])
			continue
		}
		m := model.Message{ID: fmt.Sprint("m", len(r.sent)), Key: fmt.Sprint(r.random.IntN(r.keys))}
		if r.random.IntN(10) == 0 {
			m.Key, m.Headers = "", map[string]string{"id": m.ID}
		}
		repeats := r.random.IntN(8)
		if r.random.IntN(100) == 0 {
			repeats = 4000
		}
		m.Payload = bytes.Repeat([]byte(m.ID), repeats)
		msgs, r.sent = append(msgs, m), append(r.sent, m)
		r.enqueue(m)
	}
	r.repeat(func() { r.ok(r.store.Publish(r.ctx, "t", msgs)) })
}

// holder returns the entry of a turn, unless that is stale.
func (r *trial) holder(t remote.Turn) *entry {
	if queue := r.queues[laneOf(t.Message)]; len(queue) > 0 && queue[0].ID == t.ID && queue[0].token == t.Token {
		return queue[0]
	}
	return nil
}

func (r *trial) take(n int) {
	token := r.random.Uint64() | 1
	var turns []remote.Turn
	var wait time.Duration
	r.repeat(func() {
		var err error
		turns, wait, err = r.store.Take(r.ctx, token, n)
		r.ok(err)
	})
	if len(turns) > n {
		r.Fatalf("asked for %d and got %d", n, len(turns))
	}
	for _, t := range turns {
		queue := r.queues[laneOf(t.Message)]
		if len(queue) == 0 || queue[0].ID != t.ID || queue[0].away {
			r.Fatalf("%s came out of turn", t.ID)
		}
		e := queue[0]
		if e.attempts++; !bytes.Equal(t.Payload, e.Payload) || !maps.Equal(t.Headers, e.Headers) ||
			t.Attempts != e.attempts || t.Failures != e.failures || t.Lapsed != (e.token != 0) {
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
			if r.queues[laneOf(t.Message)] = r.queues[laneOf(t.Message)][1:]; len(r.queues[laneOf(t.Message)]) == 0 {
				delete(r.queues, laneOf(t.Message))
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
		if r.random.IntN(8) == 0 {
			_, err := r.store.Settle(r.ctx, verb, changes) // which must change nothing
			r.ok(err)
		}
	}
}

func (r *trial) recall() {
	if len(r.turns) == 0 {
		return
	}
	token := r.turns[len(r.turns)-1].Token
	r.turns = slices.DeleteFunc(r.turns, func(t remote.Turn) bool { return t.Token == token }) // they reached nobody
	r.repeat(func() { r.ok(r.store.Recall(r.ctx, token)) })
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
	r.repeat(func() { r.ok(r.store.Revive(r.ctx, "s", ids)) })
}

// passTime ends every lease and every rest.
func (r *trial) passTime() {
	for _, update := range []string{"turns SET due = due - interval '1 day'", "messages SET not_before = not_before - interval '1 day' WHERE not_before > now()"} {
		_, err := r.store.pool.Exec(r.ctx, r.store.sql("UPDATE {schema}."+update))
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
	for _, table := range []string{"messages", "turns", "queued", "dead", "cursors WHERE queued <> 0"} {
		if n := r.count(table); n > 0 {
			r.Errorf("%d rows are left in %s", n, table)
		}
	}
}
