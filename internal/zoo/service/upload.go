package service

import (
	"context"
	"errors"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

type uploadSession struct {
	parts   [3]bool
	expires time.Time
}

type uploadBucket struct {
	sessions []uploadSession
	object   [3]bool
}

// KeepsOldProgress sends a file in parts, and notes how far it came when a part fails twice.
// If the session has expired it opens another and starts over, but stores the new
// session beside the old progress. The twin resets both in one statement.
func KeepsOldProgress(broken bool) props.Service {
	const idle = 50 * time.Second
	s := subscriber(`CREATE TABLE upload (session INTEGER, sent INTEGER); INSERT INTO upload VALUES (-1, 0);`, func(env *props.Env) model.Handler {
		// within runs f in a session that has not expired, and keeps that alive.
		within := func(ctx context.Context, session int, f func(*uploadBucket, *uploadSession)) (alive bool, err error) {
			err = callRemote(ctx, env, "bucket", func(b *uploadBucket) {
				if alive = time.Now().Before(b.sessions[session].expires); alive {
					b.sessions[session].expires = time.Now().Add(idle)
					f(b, &b.sessions[session])
				}
			})
			return alive && err == nil, err
		}
		return func(ctx context.Context, _ model.Message) error {
			var session, sent int
			var alive bool
			err := env.DB.QueryRowContext(ctx, `SELECT session, sent FROM upload`).Scan(&session, &sent)
			if err == nil && session >= 0 {
				alive, err = within(ctx, session, func(*uploadBucket, *uploadSession) {})
			}
			if err == nil && !alive {
				err = callRemote(ctx, env, "bucket", func(b *uploadBucket) {
					session, b.sessions = len(b.sessions), append(b.sessions, uploadSession{expires: time.Now().Add(idle)})
				})
				if sent = 0; err == nil {
					err = exec(ctx, env.DB, `UPDATE upload SET session = $1, sent = iif($2, sent, 0)`, session, broken)
				}
			}
			if err != nil {
				return err
			}
			for ; sent < len(uploadSession{}.parts); sent++ {
				put := func(_ *uploadBucket, s *uploadSession) { s.parts[sent] = true }
				if alive, err = within(ctx, session, put); err != nil {
					alive, err = within(ctx, session, put)
				}
				if !alive {
					noted := exec(context.WithoutCancel(ctx), env.DB, `UPDATE upload SET sent = $1 WHERE session = $2`, sent, session)
					return errors.Join(errors.New("a part was not taken"), err, noted)
				}
			}
			if alive, err = within(ctx, session, func(b *uploadBucket, s *uploadSession) { b.object = s.parts }); !alive {
				return errors.Join(errors.New("the upload was not completed"), err)
			}
			return nil
		}
	})
	s.Input, s.Broker = props.Messages("payments", events("a1")...), patient
	s.Observe = observeRemote("bucket", func(b uploadBucket) any { return b.object })
	return s
}
