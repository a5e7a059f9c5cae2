package props_test

import (
	"context"
	"database/sql"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// extending sets an expiry, to which a repeat adds again if it is broken.
func extending(seconds int, broken bool) props.Service {
	return withNotes(func(ctx context.Context, env *props.Env) error {
		_, err := env.DB.ExecContext(ctx, `INSERT INTO notes VALUES (1, unixepoch() + $1) ON CONFLICT DO UPDATE SET v = v + $1 WHERE $2`, seconds, broken)
		return err
	})
}

func TestAnExpiryIsExtendedOnce(t *testing.T) {
	sqltest.SkipUnderRace(t)
	const start = 1704880820 // when runs begin
	for _, seconds := range []int{20, 600, 36 * 3600} {
		caught(t, extending(seconds, true), model.DuplicateEffect, fmt.Sprintf("v = %d, but about %d", start+2*seconds, start+seconds))
		cleared(t, extending(seconds, false))
	}
}

func TestAnExpiryInATextIsExtendedOnce(t *testing.T) {
	sqltest.SkipUnderRace(t)
	twins(t, model.DuplicateEffect, "until 1704882020, but about until 1704881420", func(broken bool) props.Service {
		s := extending(600, broken)
		s.Observe = props.Query(`SELECT 'until ' || v FROM notes`)
		return s
	})
}

// The preset time lies just beyond those that the clock can give in a short run.
func TestAFixedTimeBesideAnExpiry(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := extending(3600, false)
	s.Database.Schema += `; INSERT INTO notes VALUES (2, unixepoch() + 4470), (3, unixepoch() + 4500), (4, unixepoch() + 4530)`
	cleared(t, s)
}

// The values take turns where a service would draw them, so that the rare one
// comes after those from which the check first learns.
func TestARareValueRaisesNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, value := range map[string]func(n int64, rare bool) string{
		"a short token of letters": func(n int64, rare bool) string {
			if rare {
				return fmt.Sprintf("token%c%c%c", 'a'+n%26, 'a'+n/26%26, 'a'+n/676%26)
			}
			return fmt.Sprintf("token%016d", n)
		},
		"an order number that is no time": func(n int64, rare bool) string {
			if rare {
				n += 5e9
			}
			return fmt.Sprintf("order %d is paid", 2e9+n)
		},
		"base64 that lacks its padding": func(n int64, rare bool) string {
			if rare {
				n += 9e9
			}
			return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"nnn":%d}`, 1e9+n))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var drawn atomic.Int64
			cleared(t, withNotes(func(_ context.Context, env *props.Env) error {
				n := drawn.Add(1)
				return note(env, value(n, n%11 == 0))
			}))
		})
	}
}

func TestJitterOfWholeHoursRaisesNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for range 6 {
		cleared(t, briefly(withNotes(func(_ context.Context, env *props.Env) error {
			return note(env, time.Now().Add((1+rand.N[time.Duration](4))*time.Hour))
		})))
	}
}

func TestWhatALostWriteLeavesIsNotTakenForGenerated(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, c := range map[string]struct {
		// The old value is in the schema if preset, and else written first.
		old    string
		preset bool
		value  func() any
	}{
		"a placeholder": {"pending", false, func() any { return uuid.New().String() }},
		"an old token":  {uuid.New().String(), true, func() any { return uuid.New().String() }},
		"an old time":   {"2020-01-01 00:00:00", true, func() any { return time.Now().Add(rand.N(time.Hour)) }},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.Lost, "v = "+c.old, func(broken bool) props.Service {
				s := withNotes(func(ctx context.Context, env *props.Env) error {
					if _, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, $1), (2, 'begun')`, c.old); err != nil {
						return err
					}
					if err := note(env, c.value()); !broken {
						return err
					}
					return nil
				})
				if c.preset {
					s.Database.Schema += fmt.Sprintf(`; INSERT INTO notes VALUES (1, '%s')`, c.old)
				}
				return s
			})
		})
	}
}

// stating keeps the last message's payload, in the given words.
func stating(words func(payload []byte) string, queue props.Queue) props.Service {
	s := withNotes(nil)
	s.Database.Schema += `; ALTER TABLE notes ADD n`
	s.Input, s.Broker, s.Observe = requests("5", "7"), queue, props.Query(`SELECT v FROM notes`)
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			_, err := env.DB.ExecContext(ctx, `INSERT INTO notes VALUES (1, $1, $2) ON CONFLICT DO UPDATE SET v = $1, n = $2 WHERE $3 OR n < $2`,
				words(m.Payload), m.Payload, queue.Unordered)
			return err
		}
	})
	return s
}

func TestATimeInATextDoesNotHideTheRest(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for _, words := range []func([]byte) string{
		func(n []byte) string { return fmt.Sprintf("%s,%d", n, time.Now().UnixMilli()) },
		func(n []byte) string {
			return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"n":%s,"at":%d}`, n, time.Now().Unix()))
		},
		func(n []byte) string { return fmt.Sprintf("%s as of %s", n, time.Now().Format(time.RFC1123)) },
		func(n []byte) string { return fmt.Sprintf("%s\x01%x", n, time.Now().UnixNano()) },
	} {
		twins(t, model.OutOfOrder, " = 5", func(broken bool) props.Service { return stating(words, props.Queue{Unordered: broken}) })
	}
}

// coding gives each message's row a code below limit, and swallows a failure if it is broken.
func coding(schema string, limit int, broken bool) props.Service {
	s := briefly(warehouse(nil))
	s.Database.Schema, s.Observe = schema, props.Tables("parcels")
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if _, err := env.DB.ExecContext(ctx, `INSERT INTO parcels (id, sent) VALUES ($1, 1) ON CONFLICT DO UPDATE SET sent = 1`, m.Key); err != nil {
				return err
			}
			if _, err := env.DB.ExecContext(ctx, `UPDATE parcels SET code = $1 WHERE id = $2`, rand.N(limit), m.Key); !broken {
				return err
			}
			return nil
		}
	})
	return s
}

func TestAShortCodeThatKeepsItsPresetIsLost(t *testing.T) {
	sqltest.SkipUnderRace(t)
	const table = `CREATE TABLE parcels (id TEXT PRIMARY KEY, sent, code`
	for preset, schema := range map[string]string{
		"123456": table + `); INSERT INTO parcels VALUES ('1001', 0, 123456), ('1002', 0, 123456), ('1003', 0, 123456)`,
		"0":      table + `); INSERT INTO parcels VALUES ('1001', 0, 0), ('1002', 0, 0)`,
		"000000": table + ` DEFAULT '000000')`,
	} {
		t.Run(preset, func(t *testing.T) {
			twins(t, model.Lost, "code = "+preset+", but an id", func(broken bool) props.Service { return coding(schema, 1e6, broken) })
		})
	}
}

// Two codes in a row are now and then equal here, as two in ten thousand would be.
func TestTwoShortCodesMayBeEqualByChance(t *testing.T) {
	sqltest.SkipUnderRace(t)
	var drawn atomic.Int64
	s := warehouse(func(db *sql.DB) model.Handler {
		return once(db, func(ctx context.Context, tx *sql.Tx, m model.Message) error {
			n := drawn.Add(1)
			if n%41 == 0 {
				n--
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO stock VALUES ($1, $2)`, m.Key, 1000+n)
			return err
		})
	})
	cleared(t, s)
}

// Every other code is the preset here, as one in a million would be.
func TestAShortCodeMayEqualItsPresetByChance(t *testing.T) {
	sqltest.SkipUnderRace(t)
	var drawn atomic.Int64
	s := withNotes(func(ctx context.Context, env *props.Env) error {
		if _, err := env.DB.ExecContext(ctx, `UPDATE stock SET n = 0`); err != nil {
			return err
		}
		n := drawn.Add(1)
		if n > 3 && n%2 == 0 {
			n = 0
		}
		return note(env, 1000+n)
	})
	s.Database.Schema += `; INSERT INTO notes VALUES (1, 1000)`
	s.Observe = props.Tables("notes", "stock")
	cleared(t, s)
}
