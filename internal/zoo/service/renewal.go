package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A timedLock is a lock on a server, which its owner must renew.
type timedLock struct {
	owner   string
	expires time.Time
}

const lockTerm = 20 * time.Second

var errLocked = errors.New("another worker has the lock")

// grant gives me the lock for a term. A renewal needs it to have had no other owner.
func (l *timedLock) grant(me string, renewal bool) bool {
	now := time.Now()
	granted := l.owner == me || !renewal && now.After(l.expires)
	if granted {
		l.owner, l.expires = me, now.Add(lockTerm)
	}
	return granted
}

func (l *timedLock) release(me string) {
	if l.owner == me {
		*l = timedLock{}
	}
}

// AssumesRenewal rewrites a manifest under a lock, and gives the write the
// lock's end as its deadline. It renews the lock first, and gives up only if
// that is refused: a renewal that fails moves the deadline all the same. The
// twin keeps the old deadline then.
func AssumesRenewal(broken bool) props.Service {
	start := func(env *props.Env) {
		// lock returns a time until which the lock lasts at least, if it was granted.
		lock := func(ctx context.Context, me string, renewal bool) (time.Time, error) {
			until, granted := time.Now().Add(lockTerm), false
			err := callRemote(ctx, env, "lock server", func(l *timedLock) { granted = l.grant(me, renewal) })
			if err == nil && !granted {
				err = errLocked
			}
			return until, err
		}
		env.Subscribe("payments", "manifest", func(ctx context.Context, m model.Message) error {
			me := uuid.New().String()
			until, err := lock(ctx, me, false)
			for errors.Is(err, errLocked) && sleep(ctx, 7*time.Second, nil) {
				until, err = lock(ctx, me, false)
			}
			if err != nil {
				return err
			}
			defer func() {
				_ = callRemote(ctx, env, "lock server", func(l *timedLock) { l.release(me) }) // it expires anyway
			}()
			for _, detail := range []string{"weight", "size", "carrier", "route"} {
				_ = env.Call(ctx, props.Call{Name: "look up the " + detail, Ignored: true}, nil) // a manifest can do without
			}
			var ids []string
			if err := callRemote(ctx, env, "store", func(s *[]string) { ids = slices.Clone(*s) }); err != nil || slices.Contains(ids, m.ID) {
				return err
			}
			switch renewed, err := lock(ctx, me, true); {
			case errors.Is(err, errLocked):
				return err
			case err == nil || broken:
				until = renewed
			}
			locked, cancel := context.WithDeadline(ctx, until)
			defer cancel()
			return callRemote(locked, env, "store", func(s *[]string) { *s = append(ids, m.ID) })
		})
	}
	return props.Service{
		Input:   props.Messages("payments", events("a1", "b1", "c1")...),
		Start:   start,
		Broker:  patient,
		Observe: observeRemote("store", func(ids []string) any { return strings.Join(slices.Sorted(slices.Values(ids)), " ") }),
	}
}
