package service

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// patient is a broker that dead-letters nothing, so that no message applies late.
var patient = props.Queue{MaxAttempts: 1 << 20}

// RepeatsFillWindow looks for a payment's id among the last few that it has
// noted, which are more than it can have in flight. It notes every delivery,
// so the repeats of one payment push another out. The twin notes only new ids.
func RepeatsFillWindow(broken bool) props.Service {
	const window = 5
	s := subscriber(`CREATE TABLE recent (seq INTEGER PRIMARY KEY, id TEXT NOT NULL);`, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			return transact(ctx, env.DB, func(tx *sql.Tx) error {
				var seen bool
				err := tx.QueryRowContext(ctx, `SELECT $1 IN (SELECT id FROM recent ORDER BY seq DESC LIMIT $2)`, m.ID, window).Scan(&seen)
				if err == nil && !seen {
					err = credit(ctx, tx, m)
				}
				if err == nil && (!seen || broken) {
					err = exec(ctx, tx, `INSERT INTO recent (id) VALUES ($1)`, m.ID)
				}
				return err
			})
		}
	})
	s.Input = props.Messages("payments", events("a1", "b1", "b2", "b3")...)
	return s
}

// OutlivesTombstone lists a product and then withdraws it. The tombstone turns
// older writes away for two leases, which no single slow call outlasts. The
// twin puts a deadline on the whole attempt.
func OutlivesTombstone(broken bool) props.Service {
	const write = `INSERT INTO listings VALUES ($1, $2, iif($3, unixepoch() + 60, NULL)) ON CONFLICT (key)
		DO UPDATE SET version = excluded.version, expires = excluded.expires WHERE version < excluded.version OR expires <= unixepoch()`
	s := subscriber(`CREATE TABLE listings (key TEXT PRIMARY KEY, version TEXT NOT NULL, expires BIGINT);
		INSERT INTO listings VALUES ('a', 'a0', NULL);`, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if !broken {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 20*time.Second)
				defer cancel()
			}
			withdrawn := m.ID == "a2"
			if !withdrawn {
				for _, detail := range []string{"price", "stock", "picture", "rating", "maker", "size"} {
					_ = env.Call(ctx, props.Call{Name: "look up the " + detail, Ignored: true}, nil) // a listing can do without
				}
			}
			return exec(ctx, env.DB, write, m.Key, m.ID, withdrawn)
		}
	})
	s.Input, s.Broker = props.Messages("payments", events("a1", "a2")...), patient
	s.Observe = props.Query(`SELECT key, version FROM listings WHERE expires IS NULL`)
	return s
}

// A spool is two lists in a store: one that handlers add to, and one that the
// worker has taken.
type spool struct{ incoming, taken []string }

// RenamesOverLeftovers takes a batch by renaming the incoming list, and works it
// off before it takes another. What a dead worker left gets a dozen tries, at
// the start, and the next rename replaces it. The twin renames only onto nothing.
func RenamesOverLeftovers(broken bool) props.Service {
	return twoKeys(keepsOrders(func(env *props.Env) model.Handler {
		workOff := func(ctx context.Context) error {
			var batch []string
			if err := callRemote(ctx, env, "store", func(s *spool) { batch = s.taken }); err != nil || len(batch) == 0 {
				return err
			}
			for _, id := range batch {
				if err := exec(ctx, env.DB, addOrder, id); err != nil {
					return err
				}
			}
			return callRemote(ctx, env, "store", func(s *spool) { s.taken = nil })
		}
		b, recoveryTries := newBell(), 12
		poll(env, "worker", b, func(ctx context.Context) error {
			for recoveryTries > 0 && workOff(ctx) != nil {
				recoveryTries--
			}
			recoveryTries = 0
			err := callRemote(ctx, env, "store", func(s *spool) {
				if len(s.incoming) > 0 && (len(s.taken) == 0 || broken) {
					s.incoming, s.taken = nil, s.incoming
				}
			})
			return errors.Join(err, persist(ctx, func() error { return workOff(ctx) }))
		})
		return func(ctx context.Context, m model.Message) error {
			defer b.ring()
			return callRemote(ctx, env, "store", func(s *spool) { s.incoming = append(s.incoming, m.ID) })
		}
	}))
}

// A blob is one file in a store that has a bin.
type blob struct{ binned bool }

// LeavesBlobInBin lets documents share a file: b gains a link to it, and a loses
// its own. Whoever removes the last link bins the file, looks again, and restores
// it if a link has appeared. A retry that finds a link at once sees nothing to
// do. The twin restores then too.
func LeavesBlobInBin(broken bool) props.Service {
	s := subscriber(`CREATE TABLE links (document TEXT PRIMARY KEY); INSERT INTO links VALUES ('a');`, func(env *props.Env) model.Handler {
		setBinned := func(ctx context.Context, binned bool) error {
			return callRemote(ctx, env, "store", func(b *blob) { b.binned = binned })
		}
		collect := func(ctx context.Context) error {
			var linked bool
			look := func() error { return env.DB.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM links)`).Scan(&linked) }
			if err := look(); err != nil || linked && broken {
				return err
			}
			if !linked {
				if err := setBinned(ctx, true); err != nil {
					return err
				}
				if err := look(); err != nil || !linked {
					return err
				}
			}
			return setBinned(ctx, false)
		}
		return func(ctx context.Context, m model.Message) error {
			// No attempt outlives its lease, so one that breaks off is followed by another.
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			if m.Key == "a" {
				if err := exec(ctx, env.DB, `DELETE FROM links WHERE document = $1`, m.Key); err != nil {
					return err
				}
				return collect(ctx)
			}
			if err := exec(ctx, env.DB, `INSERT OR IGNORE INTO links VALUES ($1)`, m.Key); err != nil {
				return err
			}
			return setBinned(ctx, false)
		}
	})
	s.Input, s.Broker = props.Messages("payments", events("b1", "a1")...), patient
	s.Observe = append(props.Tables("links"), observeRemote("store", func(b blob) any { return b.binned })...)
	return s
}
