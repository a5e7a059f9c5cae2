package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A rehasher keeps the ids that it has seen in a table that grows step by step:
// each insert moves one id over from the old table. A lookup starts over if ids
// have moved between its two looks. The mistake is to tell that by how many are
// left to move, which may be as many again in the next growth.
type rehasher struct {
	*queue
	broken bool

	old, current     []string
	growths, inserts int
	// claimed keeps two publishers of one id apart.
	claimed map[string]bool
}

func openRehasher(s props.Setup, broken bool) (model.Broker, error) {
	return &rehasher{queue: newQueue(s, design{}), broken: broken, claimed: map[string]bool{}}, nil
}

func (r *rehasher) Publish(ctx context.Context, msgs ...model.Message) error {
	for _, m := range msgs {
		if err := r.publish(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *rehasher) publish(ctx context.Context, m model.Message) error {
	for busy := r.claim(m.ID); busy != nil; busy = r.claim(m.ID) {
		if err := r.Clock.Wait(ctx, busy, time.Time{}); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.wake()
	defer delete(r.claimed, m.ID)
	if !r.knows(m.ID) {
		r.insert(m.ID)
		r.apply(record{Messages: []model.Message{m}})
	}
	return nil
}

// claim takes id, or returns what to wait for.
func (r *rehasher) claim(id string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claimed[id] {
		return r.changed
	}
	r.claimed[id] = true
	return nil
}

// knows looks in both tables, which stand for two with a lock each.
func (r *rehasher) knows(id string) bool {
	for !slices.Contains(r.current, id) {
		if len(r.old) == 0 {
			return false
		}
		before := r.progress()
		r.yieldUnlocked()
		if r.progress() == before {
			return slices.Contains(r.old, id)
		}
	}
	return true
}

// progress is meant to change whenever an id moves.
func (r *rehasher) progress() int {
	if r.broken {
		return len(r.old)
	}
	return r.inserts
}

func (r *rehasher) insert(id string) {
	r.inserts++
	if last := len(r.old) - 1; last >= 0 {
		r.old, r.current = r.old[:last], append(r.current, r.old[last])
	}
	if r.current = append(r.current, id); len(r.current) >= 2<<r.growths {
		r.old, r.current = r.current, nil
		r.growths++
	}
}
