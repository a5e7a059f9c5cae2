package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

type store struct {
	*driver
	name, stream, topic string
}

// The Ref of a turn is its entry's place in the stream. It has this type if the
// id of the message was made from that, and is a string otherwise.
type nameless string

func (s *store) create(ctx context.Context) error {
	have, err := s.run(ctx, subscribeScript, s.name, remote.Name(s.topic), s.topic).Text()
	if err != nil {
		return err
	}
	return remote.SameTopic(have, s.topic)
}

// tokenText has a fixed width, so that no token is the start of another.
func tokenText(token uint64) string { return fmt.Sprintf("%016x", token) }

func (s *store) Take(ctx context.Context, token uint64, n int) ([]remote.Turn, time.Duration, error) {
	reply, err := s.run(ctx, takeScript, s.name, tokenText(token), n, millis(s.config.Lease)).Slice()
	if errors.Is(err, goredis.Nil) {
		return nil, 0, s.create(ctx) // a server without persistence has restarted
	}
	if err != nil {
		return nil, 0, err
	}
	wait := remote.Forever
	if ms, _ := reply[0].(int64); ms >= 0 {
		wait = time.Duration(ms) * time.Millisecond
	}
	entries, _ := reply[1].([]any)
	states, _ := reply[2].([]any)
	turns := make([]remote.Turn, len(entries))
	for i := range turns {
		t := &turns[i]
		var isNameless bool
		if t.Message, t.Ref, isNameless = decode(s.stream, entries[i]); isNameless {
			t.Ref = nameless(text(t.Ref))
		}
		t.Token = token
		if i < len(states) {
			var holder uint64
			if _, err := fmt.Sscanf(text(states[i]), "%x %d %d", &holder, &t.Attempts, &t.Failures); err != nil {
				return nil, 0, fmt.Errorf("entry %v has the state %q: %w", t.Ref, states[i], err)
			}
			t.Lapsed = holder != 0
		}
		t.Attempts++
	}
	return turns, wait, nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) ([]int, error) {
	mixed := slices.ContainsFunc(changes, func(c remote.Change) bool { return c.Token != changes[0].Token })
	var tokens []string
	entries, args := make([]string, len(changes)), make([]any, 4+len(changes))
	for i, c := range changes {
		if i == 0 || mixed {
			tokens = append(tokens, tokenText(c.Token))
		}
		entries[i], args[4+i] = text(c.Ref), &c.Key
		var id string // that a dead letter must be given
		if place, ok := c.Ref.(nameless); ok {
			entries[i], id = string(place), c.ID
		}
		switch verb {
		case remote.Return, remote.Renew:
			args[4+i] = fmt.Sprint(waitMillis(c.Delay), c.Attempts, c.Failed)
		case remote.Bury:
			args = append(args, id)
		}
	}
	copy(args, []any{s.name, string(verb), strings.Join(tokens, " "), strings.Join(entries, " ")})
	indexes, err := s.run(ctx, settleScript, args...).Int64Slice()
	stale := make([]int, len(indexes))
	for i, index := range indexes {
		stale[i] = int(index)
	}
	return stale, err
}

func (s *store) Recall(ctx context.Context, token uint64) error {
	return s.run(ctx, recallScript, s.name, tokenText(token)).Err()
}
