package service

import (
	"context"
	"database/sql"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const ordersTable = `CREATE TABLE orders (id TEXT PRIMARY KEY, state TEXT NOT NULL);`

func saveOrder(ctx context.Context, h handle, m model.Message) error {
	return exec(ctx, h, `INSERT INTO orders VALUES ($1, 'paid')`, m.ID)
}

func announce(ctx context.Context, env *props.Env, m model.Message) error {
	m.Topic = "payments"
	return env.Broker.Publish(ctx, m)
}

// dualWrite is a checkout that runs pay. Its twin has an outbox.
func dualWrite(broken bool, pay func(context.Context, *props.Env, model.Message) error) props.Service {
	s := checkout(sqliteOutbox, func(env *props.Env, b bell) { poll(env, "relay", b, inOrder(env)) })
	if broken {
		s.Start = func(env *props.Env) {
			env.Handle("pay", func(ctx context.Context, m model.Message) error { return pay(ctx, env, m) })
		}
	}
	return s
}

// SaveThenPublish commits the order and then announces it.
func SaveThenPublish(broken bool) props.Service {
	return dualWrite(broken, func(ctx context.Context, env *props.Env, m model.Message) error {
		if err := saveOrder(ctx, env.DB, m); err != nil {
			return err
		}
		return announce(ctx, env, m)
	})
}

// PublishThenSave announces the order and then commits it.
func PublishThenSave(broken bool) props.Service {
	return dualWrite(broken, func(ctx context.Context, env *props.Env, m model.Message) error {
		if err := announce(ctx, env, m); err != nil {
			return err
		}
		return saveOrder(ctx, env.DB, m)
	})
}

// KeepsFailedEvents collects a request's events in a unit of work, which it
// writes to the outbox at the commit and empties only after a success.
func KeepsFailedEvents(broken bool) props.Service {
	s := checkout(sqliteOutbox, nil)
	s.Start = func(env *props.Env) {
		b := newBell()
		poll(env, "relay", b, inOrder(env))
		units := make(chan []model.Message, 1) // a pool of one
		units <- nil
		env.Handle("pay", func(ctx context.Context, m model.Message) error {
			emitted := append(<-units, m)
			err := transact(ctx, env.DB, func(tx *sql.Tx) error {
				err := saveOrder(ctx, tx, m)
				for i := 0; i < len(emitted) && err == nil; i++ {
					err = enqueue(ctx, tx, emitted[i])
				}
				return err
			})
			if err == nil || !broken {
				emitted = nil
			}
			units <- emitted
			b.ring()
			return err
		})
	}
	return s
}
