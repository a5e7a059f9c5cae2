package service

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const seenTable = `CREATE TABLE seen (id TEXT PRIMARY KEY);`

func markSeen(ctx context.Context, h handle, m model.Message) (first bool, err error) {
	return changed(ctx, h, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
}

func wasSeen(ctx context.Context, db *sql.DB, m model.Message) (seen bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(*) > 0 FROM seen WHERE id = $1`, m.ID).Scan(&seen)
	return seen, err
}

const addOrder = `INSERT INTO orders VALUES ($1, 'paid') ON CONFLICT DO NOTHING`

// keepsOrders is a subscriber whose state is a table of orders.
func keepsOrders(build func(*props.Env) model.Handler) props.Service {
	s := subscriber(ordersTable, build)
	s.Observe = props.Tables("orders")
	return s
}

// NoIDs applies every delivery.
func NoIDs(broken bool) props.Service {
	return subscriber("", func(env *props.Env) model.Handler {
		if broken {
			return func(ctx context.Context, m model.Message) error { return credit(ctx, env.DB, m) }
		}
		return creditOnce(env.DB)
	})
}

// IDsInMemory remembers ids until it dies. In the twin, that is only a cache.
func IDsInMemory(broken bool) props.Service {
	return subscriber("", func(env *props.Env) model.Handler {
		var seen sync.Map
		apply := creditOnce(env.DB)
		if broken {
			apply = func(ctx context.Context, m model.Message) error { return credit(ctx, env.DB, m) }
		}
		return func(ctx context.Context, m model.Message) error {
			if _, ok := seen.Load(m.ID); ok {
				return nil
			}
			err := apply(ctx, m)
			if err == nil {
				seen.Store(m.ID, true)
			}
			return err
		}
	})
}

// RecordThenWork commits the id and then the work.
func RecordThenWork(broken bool) props.Service {
	return subscriber(seenTable, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			both := func(h handle) error {
				if first, err := markSeen(ctx, h, m); !first {
					return err
				}
				return credit(ctx, h, m)
			}
			if broken {
				return both(env.DB)
			}
			return transact(ctx, env.DB, func(tx *sql.Tx) error { return both(tx) })
		}
	})
}

// WorkThenRecord commits the work and then the id.
func WorkThenRecord(broken bool) props.Service {
	return subscriber(seenTable, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if seen, err := wasSeen(ctx, env.DB, m); seen || err != nil {
				return err
			}
			both := func(h handle) error {
				if err := credit(ctx, h, m); err != nil {
					return err
				}
				return exec(ctx, h, `INSERT INTO seen VALUES ($1)`, m.ID)
			}
			if broken {
				return both(env.DB)
			}
			return transact(ctx, env.DB, func(tx *sql.Tx) error { return both(tx) })
		}
	})
}

// ChargeWithoutKey charges a card and then books the payment.
func ChargeWithoutKey(broken bool) props.Service {
	return pays(keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://pay.example/charges", strings.NewReader("payment="+m.ID))
			if err != nil {
				return err
			}
			if !broken {
				req.Header.Set("Idempotency-Key", m.ID)
			}
			resp, err := env.HTTP.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				return fmt.Errorf("charge: %s", resp.Status)
			}
			return exec(ctx, env.DB, addOrder, m.ID)
		}
	}))
}

// pays says that the payment provider honours idempotency keys.
func pays(s props.Service) props.Service {
	s.Receivers = map[string]props.Receiver{"pay.example": {}}
	return s
}

// AcksFailedWrite swallows the error of its write.
func AcksFailedWrite(broken bool) props.Service {
	return keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if err := exec(ctx, env.DB, addOrder, m.ID); !broken {
				return err
			}
			return nil
		}
	})
}

// NoVersionCheck keeps the latest address of each customer, whose versions are
// its messages' ids, on a broker without order.
func NoVersionCheck(broken bool) props.Service {
	update := `UPDATE accounts SET trail = $1 WHERE key = $2`
	if !broken {
		update += ` AND trail < $1`
	}
	s := subscriber("", func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error { return exec(ctx, env.DB, update, m.ID, m.Key) }
	})
	s.Broker.Unordered = true
	return s
}

// CancelOnlyAfterPaid ignores the cancellation of an order that it does not
// know, on a broker without order. The twin keeps it for the payment to find.
func CancelOnlyAfterPaid(broken bool) props.Service {
	statements := map[string]string{
		"paid":      addOrder,
		"cancelled": `INSERT INTO orders VALUES ($1, 'cancelled') ON CONFLICT (id) DO UPDATE SET state = 'cancelled'`,
	}
	if broken {
		statements["cancelled"] = `UPDATE orders SET state = 'cancelled' WHERE id = $1 AND state = 'paid'`
	}
	s := keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error { return exec(ctx, env.DB, statements[m.ID], m.Key) }
	})
	s.Input = props.Messages("payments", model.Message{ID: "paid", Key: "1001"}, model.Message{ID: "cancelled", Key: "1001"})
	s.Broker.Unordered = true
	return s
}

// RefusesRepeat saves a new order, and announces it only if it was new.
func RefusesRepeat(broken bool) props.Service {
	return keepsOrders(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			isNew, err := changed(ctx, env.DB, addOrder, m.ID)
			if err != nil || broken && !isNew {
				return err
			}
			return env.Broker.Publish(ctx, model.Message{ID: "pick-" + m.ID, Topic: "picking", Payload: m.Payload})
		}
	})
}

// CheckOutsideTransaction asks the inbox first, and then trusts its answer.
func CheckOutsideTransaction(broken bool) props.Service {
	return subscriber(seenTable, func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if seen, err := wasSeen(ctx, env.DB, m); seen || err != nil {
				return err
			}
			return transact(ctx, env.DB, func(tx *sql.Tx) error {
				if first, err := markSeen(ctx, tx, m); err != nil || !first && !broken {
					return err
				}
				return credit(ctx, tx, m)
			})
		}
	})
}

// MarkOutlivesWorker marks a message as in progress, and waits while another
// worker has it. The twin's marks expire.
func MarkOutlivesWorker(broken bool) props.Service {
	mark := `INSERT INTO working VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET since = $2 WHERE working.since < $2 - 10`
	if broken {
		mark = `INSERT INTO working VALUES ($1, $2) ON CONFLICT DO NOTHING`
	}
	return subscriber(`CREATE TABLE working (id TEXT PRIMARY KEY, since BIGINT NOT NULL);`, func(env *props.Env) model.Handler {
		apply := creditOnce(env.DB)
		return func(ctx context.Context, m model.Message) error {
			for {
				mine, err := changed(ctx, env.DB, mark, m.ID, time.Now().Unix())
				if mine {
					return errors.Join(apply(ctx, m), exec(ctx, env.DB, `DELETE FROM working WHERE id = $1`, m.ID))
				}
				if err != nil || !sleep(ctx, 5*time.Second, nil) {
					return errors.Join(err, ctx.Err())
				}
			}
		}
	})
}
