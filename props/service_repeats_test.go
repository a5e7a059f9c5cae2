package props_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
	"uuid"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// replacingCell reads a value, which is 0 at first, and replaces it. It has an inbox only if guarded is set.
func replacingCell(guarded bool, next func(old string) any) props.Service {
	work := func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
		var old string
		if err := tx.QueryRowContext(ctx, `SELECT v FROM t`).Scan(&old); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `UPDATE t SET v = $1`, next(old))
		return err
	}
	s := briefly(inTx(`CREATE TABLE t (v); INSERT INTO t VALUES (0)`, props.Tables("t"), work))
	s.Input = s.Input[:1]
	s.Start = subscribing(func(env *props.Env) model.Handler {
		return func(ctx context.Context, m model.Message) error {
			if !guarded {
				m.ID = uuid.New().String()
			}
			return once(env.DB, work)(ctx, m)
		}
	})
	return s
}

func asNumber(next func(old int64) int64) func(string) any {
	return func(old string) any {
		n, _ := strconv.ParseInt(old, 10, 64)
		return next(n)
	}
}

func TestARepeatThatBarelyMovesAGeneratedValue(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, next := range map[string]func(int64) int64{
		"half a second more": func(until int64) int64 { return max(until, time.Now().UnixMilli()) + 500 },
		"a fee from a random balance": func(balance int64) int64 {
			if balance == 0 {
				balance = 1e6 + rand.Int64N(8e6)
			}
			return balance - 5
		},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
				s := replacingCell(!broken, asNumber(next))
				s.Search.Schedules = 200
				return s
			})
		})
	}
}

func TestARepeatThatMayBuildOnAGeneratedValue(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, next := range map[string]func(string) any{
		"a hash in the form of a UUID": func(old string) any {
			sum := sha256.Sum256([]byte(old + uuid.New().String()))
			sum[6] = 0x80
			return uuid.UUID(sum[:16]).String()
		},
		"a random walk": asNumber(func(n int64) int64 { return n + rand.Int64N(2001) - 1000 }),
	} {
		t.Run(name, func(t *testing.T) {
			undecided(t, replacingCell(false, next), `Ignore: []string{"t.v"}`)
			cleared(t, replacingCell(true, next))
		})
	}
}

func TestAGeneratedValueMayBeReadAndOverwritten(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, fresh := range map[string]func() any{
		"a time":           func() any { return time.Now().Format(time.RFC1123) },
		"a hash of a time": func() any { return fmt.Sprintf("%x", sha256.Sum256([]byte(time.Now().String()))) },
		"a UUID":           func() any { return uuid.New().String() },
		"a random number":  func() any { return rand.N(1000) },
		"a coin":           func() any { return rand.N(2) },
	} {
		t.Run(name, func(t *testing.T) { cleared(t, replacingCell(false, func(string) any { return fresh() })) })
	}
}

func TestALostWriteLeavesWhatCouldHaveBeenDrawn(t *testing.T) {
	sqltest.SkipUnderRace(t)
	const schema = `CREATE TABLE parcels (id TEXT PRIMARY KEY, sent, code DEFAULT 1)`
	twins(t, model.Lost, "code = 1", func(broken bool) props.Service {
		s := coding(schema, 5, broken)
		s.Input = s.Input[:1]
		return s
	})
}

func TestAStaleValueMayHideInAGeneratedOne(t *testing.T) {
	sqltest.SkipUnderRace(t)
	salted := func(password []byte) string {
		return fmt.Sprintf("%x", sha256.Sum256(append(password, uuid.New().String()...)))
	}
	unordered := func(words func([]byte) string) props.Service {
		s := stating(words, props.Queue{Unordered: true})
		s.Search.Schedules = 40
		return s
	}
	undecided(t, unordered(salted), "an earlier item of a key overwrites it", "Ignore: ")
	cleared(t, briefly(stating(salted, props.Queue{})))
	cleared(t, unordered(func([]byte) string { return time.Now().Format(time.RFC3339Nano) }))
}

// The first runs draw nothing, as they may by chance.
func TestAnEffectThatComesAtRandomIsAChange(t *testing.T) {
	sqltest.SkipUnderRace(t)
	runs := 0
	cleared(t, replacingCell(true, asNumber(func(n int64) int64 {
		if runs++; runs > 10 {
			n += rand.Int64N(2)
		}
		return n
	})))
}
