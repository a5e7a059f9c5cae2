package kvseam_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"

	"example.com/kvseam"
	"example.com/kvseam/kv"
)

type handler func(context.Context, *kv.Client, model.Message) error

// poll is a service that takes votes.
func poll(vote handler) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			store := env.Connect(kvseam.Seam)
			env.Subscribe("votes", "poll", func(ctx context.Context, m model.Message) error { return vote(ctx, store, m) })
		},
		Input:   props.Messages("votes", model.Message{Payload: []byte("tea")}, model.Message{Payload: []byte("tea")}),
		Observe: props.Records(kvseam.Seam, "votes"),
	}
}

// keep stores a vote under its own id, so that a second delivery changes nothing.
func keep(ctx context.Context, store *kv.Client, m model.Message) error {
	return store.Set(ctx, "votes:"+m.ID, string(m.Payload))
}

func TestVotesThatAreKeptByID(t *testing.T) {
	props.CheckService(t, poll(keep))
}

func TestVotesThatAreCountedTwice(t *testing.T) {
	s := poll(func(ctx context.Context, store *kv.Client, m model.Message) error {
		_, err := store.Incr(ctx, "votes:"+string(m.Payload))
		return err
	})
	s.Search.Expect = model.DuplicateEffect
	props.CheckService(t, s)
}

// Only the seam's own fault shows this bug.
func TestVotesThatAreDroppedWhileTheStoreIsReadOnly(t *testing.T) {
	s := poll(func(ctx context.Context, store *kv.Client, m model.Message) error {
		if err := keep(ctx, store, m); !errors.Is(err, kv.ErrReadOnly) {
			return err
		}
		return nil // it takes the refusal for a final one
	})
	s.Search.Expect = model.Lost
	props.CheckService(t, s)
}
