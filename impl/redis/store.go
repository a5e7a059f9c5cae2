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
	"github.com/ackward-dev/ackward/model"
)

type store struct {
	*driver
	name, topic string
}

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
		entry, _ := entries[i].([]any)
		fields, _ := entry[1].([]any)
		if len(fields) != 6 {
			return nil, 0, fmt.Errorf("entry %v was not added by a broker: it needs the fields key, id and payload", entry[0])
		}
		t.Ref, t.Token = entry[0], token
		t.Message = model.Message{Key: text(fields[1]), ID: text(fields[3]), Payload: []byte(text(fields[5]))}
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
		if verb == remote.Return || verb == remote.Renew {
			// The server's clock is read rounded down, so a wait gets 1 ms more.
			args[4+i] = fmt.Sprint(millis(c.Delay)+min(int64(c.Delay), 1), c.Attempts, c.Failed)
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
