package redis

import (
	"context"
	"errors"
	"fmt"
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
	reply, err := s.run(ctx, takeScript, s.name, tokenText(token), n, millis(s.lease)).Slice()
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
	turns := make([]remote.Turn, len(reply)/5)
	for i := range turns {
		t, f := &turns[i], reply[1+5*i:]
		t.Ref, t.Token = f[0], token
		t.Message = model.Message{ID: text(f[1]), Key: text(f[2]), Payload: []byte(text(f[3]))}
		if before := text(f[4]); before != "" {
			var holder uint64
			if _, err := fmt.Sscanf(before, "%x %d %d", &holder, &t.Attempts, &t.Failures); err != nil {
				return nil, 0, fmt.Errorf("entry %v has the state %q: %w", t.Ref, before, err)
			}
			t.Lapsed = holder != 0
		}
		t.Attempts++
	}
	return turns, wait, nil
}

func (s *store) Settle(ctx context.Context, verb remote.Verb, changes []remote.Change) ([]int, error) {
	args := append(make([]any, 0, 2+3*len(changes)), s.name, string(verb))
	var token any
	for i, c := range changes {
		if i == 0 || c.Token != changes[i-1].Token {
			token = tokenText(c.Token)
		}
		var extra any = &c.Key
		if verb == remote.Return || verb == remote.Renew {
			// The server's clock is read rounded down, so a wait gets 1 ms more.
			extra = fmt.Sprint(millis(c.Delay)+min(int64(c.Delay), 1), c.Attempts, c.Failed)
		}
		args = append(args, c.Ref, token, extra)
	}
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
