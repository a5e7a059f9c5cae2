package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A wire is a connection on which replies come in the order of their requests.
type wire struct {
	replies []string
	// abandoned is how many of them nobody waits for any more.
	abandoned int
}

type wirePool struct {
	mu   sync.Mutex
	idle []*wire
}

func (p *wirePool) get() *wire {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return new(wire)
	}
	w := p.idle[0]
	p.idle = p.idle[1:]
	return w
}

func (p *wirePool) put(w *wire) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}

// SkipsOneReply looks up an address over pooled connections. A caller whose
// context ends returns its connection, flagged so that the next skips a reply.
// After two such callers in a row, the third reads the second's. The twin counts.
func SkipsOneReply(broken bool) props.Service {
	s := subscriber(`CREATE TABLE parcels (id TEXT PRIMARY KEY, address TEXT NOT NULL);`, func(env *props.Env) model.Handler {
		var pool wirePool
		lookUp := func(ctx context.Context, key string) (address string, err error) {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			w := pool.get()
			err = env.Call(ctx, props.Call{Name: "send the request", Ignored: true}, func() error {
				w.replies = append(w.replies, "the home of "+key)
				return nil
			})
			if err != nil {
				return "", err
			}
			err = env.Call(ctx, props.Call{Name: "read the reply", Ignored: true}, func() error {
				address, w.replies, w.abandoned = w.replies[w.abandoned], w.replies[w.abandoned+1:], 0
				return nil
			})
			gaveUp := address == "" && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
			if gaveUp {
				if w.abandoned++; broken {
					w.abandoned = 1
				}
			}
			if err == nil || gaveUp {
				pool.put(w) // any other error closes it
			}
			return address, err
		}
		return func(ctx context.Context, m model.Message) error {
			address, err := lookUp(ctx, m.Key)
			if err != nil {
				return err
			}
			return exec(ctx, env.DB, `INSERT INTO parcels VALUES ($1, $2) ON CONFLICT DO NOTHING`, m.ID, address)
		}
	})
	s.Observe = props.Tables("parcels")
	return twoKeys(s)
}
