package props_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// endpoint is a service for one request, with a table of notes.
func endpoint(handle func(context.Context, *props.Env, model.Message) error) props.Service {
	s := withNotes(nil)
	s.Input = props.Requests("hook", paid("1001", "2"))
	s.Start = func(env *props.Env) {
		env.Handle("hook", func(ctx context.Context, m model.Message) error { return handle(ctx, env, m) })
	}
	return s
}

// The hook remembers a request before it has done the work, and so turns the retry away.
func TestACallerSendsAFailedRequestAgain(t *testing.T) {
	hook := func(broken bool) props.Service {
		return endpoint(func(ctx context.Context, env *props.Env, m model.Message) error {
			res, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO seen VALUES ($1)`, m.ID)
			if err != nil {
				return err
			}
			if n, _ := res.RowsAffected(); n == 0 && broken {
				return nil
			}
			return note(env, "done")
		})
	}
	twins(t, model.Lost, "its caller sends it again", hook)
	s := hook(true)
	s.Search.Without = []chaos.Fault{chaos.RequestRetried}
	cleared(t, s)
}

func TestAHalfDoneRequestIsRightIfItsCallerAlwaysRetries(t *testing.T) {
	s := endpoint(func(ctx context.Context, env *props.Env, _ model.Message) error {
		return execAll(ctx, env.DB, `INSERT OR IGNORE INTO notes VALUES (1, 'a')`, `INSERT OR IGNORE INTO notes VALUES (2, 'b')`)
	})
	caught(t, s, model.WrongState, "was left half done", "CallersRetry: true")
	s.CallersRetry = true
	cleared(t, s)
}

func TestAWorkersRepeatIsNotBlamedOnTheRequest(t *testing.T) {
	s := every(time.Second, endpoint(func(_ context.Context, env *props.Env, _ model.Message) error { return note(env, "due") }),
		func(ctx context.Context, env *props.Env) {
			if env.DB.QueryRowContext(ctx, `SELECT 1 FROM notes WHERE v = 'due'`).Scan(new(int)) == nil && execAll(ctx, env.DB, `UPDATE stock SET n = n - 1`) == nil {
				_ = execAll(ctx, env.DB, `UPDATE notes SET v = 'done'`)
			}
		})
	s.Observe = props.Tables("stock")
	caught(t, s, model.DuplicateEffect, "ticker applied a write twice", "SELECT 1 FROM notes WHERE v = 'due'", "Mark the work as done")
}

func TestAConnectionThatEndsAfterTheServerHasActed(t *testing.T) {
	paying := func(key string, retries bool, receiver props.Receiver) props.Service {
		s := endpoint(func(ctx context.Context, env *props.Env, _ model.Message) error {
			charge := func() error {
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://crm.example/charges", strings.NewReader("5"))
				if key != "" {
					req.Header.Set("Idempotency-Key", key)
				}
				return send(env, req)
			}
			err := charge()
			if retries && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
				err = charge()
			}
			return err
		})
		s.Receivers = map[string]props.Receiver{"crm.example": receiver}
		return s
	}
	caught(t, paying("", true, props.Receiver{}), model.DuplicateEffect, "charges twice")
	cleared(t, paying("k", true, props.Receiver{}))
	// Go's own Transport repeats a request that has the header.
	caught(t, paying("k", false, props.Receiver{IgnoresKeys: true}), model.DuplicateEffect, "charges twice")
	cleared(t, paying("", false, props.Receiver{IgnoresKeys: true}))
}

func TestAHostMustBeListedIfThePassRestsOnItsKeys(t *testing.T) {
	s := charging(func(m model.Message) string { return m.ID })
	s.Receivers = nil
	undecided(t, s, `Receivers: map[string]props.Receiver{"pay.example": {}}`)
}

// The worker sends whatever is unsent as one batch, so faults group the items otherwise, and send some again.
func TestABatchThatIsPartlySentAgain(t *testing.T) {
	batching := func(receiver props.Receiver) props.Service {
		s := every(time.Second, inTx(`CREATE TABLE unsent (id)`, props.Tables("unsent"), func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO unsent VALUES ($1)`, m.ID)
			return err
		}), func(ctx context.Context, env *props.Env) {
			var ids string
			if env.DB.QueryRowContext(ctx, `SELECT json_group_array(id) FROM unsent`).Scan(&ids) == nil && ids != "[]" && callCRM(ctx, env, "", "POST /batch "+ids) == nil {
				_, _ = env.DB.ExecContext(ctx, `DELETE FROM unsent WHERE id = $1 ->> 0`, ids) // the rest goes again
			}
		})
		s.Receivers = map[string]props.Receiver{"crm.example": receiver}
		return s
	}
	split := func(body []byte) (items [][]byte) {
		var ids []string
		_ = json.Unmarshal(body, &ids)
		for _, id := range ids {
			items = append(items, fmt.Append(nil, id))
		}
		return items
	}
	cleared(t, batching(props.Receiver{Split: split, Key: func(_ *http.Request, item []byte) string { return string(item) }}))
	s := batching(props.Receiver{Split: split, IgnoresKeys: true})
	if s.Search.ReportOnly = true; props.CheckService(t, s).Verdict != model.Violated {
		t.Error("a receiver that takes an item twice passes")
	}
}

// The second request waits in memory for the first, which a panic keeps from ever letting it in.
func TestARequestEndsWithItsInstance(t *testing.T) {
	s := withNotes(nil)
	s.Input = props.Requests("note", model.Message{ID: "a"}, model.Message{ID: "b"})
	s.Start = func(env *props.Env) {
		turn := make(chan struct{}, 1)
		env.Handle("note", func(context.Context, model.Message) error {
			turn <- struct{}{}
			err := note(env, "seen")
			<-turn
			return err
		})
	}
	s.Search.Script, s.CallersRetry = "pause at a sql 1\nhandler-panic at a sql 1", true
	cleared(t, s)
	s.Search.Script = ""
	cleared(t, s)
}

// A first try that fails half-way leaves a row which makes the broken twin refuse every other.
func TestARequestThatIsAlwaysRetriedMustGetThrough(t *testing.T) {
	twins(t, model.WrongState, "failed and was left half done", func(broken bool) props.Service {
		s := endpoint(func(ctx context.Context, env *props.Env, _ model.Message) error {
			mark := map[bool]string{true: "INSERT", false: "INSERT OR IGNORE"}[broken] + ` INTO marks VALUES (1)`
			if _, err := env.DB.ExecContext(ctx, mark); err != nil {
				return err
			}
			return note(env, "paid")
		})
		s.Database.Schema += `; CREATE TABLE marks (id PRIMARY KEY)`
		s.CallersRetry = true
		return s
	})
}

func TestAConnectionThatEndsBeforeTheServerHasActed(t *testing.T) {
	twins(t, model.Lost, "the connection ends before the server acts", func(broken bool) props.Service {
		s := calling(requests("POST /events"), props.Queue{})
		s.Start = subscribing(func(env *props.Env) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				if err := callCRM(ctx, env, m.ID, string(m.Payload)); !broken || !errors.Is(err, io.EOF) {
					return err
				}
				return nil
			}
		})
		return s
	})
}

func TestACallCountsThoughSplitFindsNoItem(t *testing.T) {
	s := charging(func(model.Message) string { return "" })
	s.Receivers = map[string]props.Receiver{"pay.example": {Split: func([]byte) [][]byte { return nil }}}
	caught(t, s, model.DuplicateEffect, "called POST pay.example/charges twice")
}
