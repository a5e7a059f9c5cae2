package props_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func zone(offset time.Duration) *time.Location { return time.FixedZone("", int(offset.Seconds())) }

func TestAKeyMadeFromTheDateInAnotherZone(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for _, c := range []struct {
		offset time.Duration
		layout string
	}{
		{9 * time.Hour, time.DateOnly},
		{14 * time.Hour, "2006-01"},
		{-12 * time.Hour, "2006"},
		{5*time.Hour + 45*time.Minute, "15"},
	} {
		t.Run(fmt.Sprint(c.offset, c.layout), func(t *testing.T) {
			stamp := func() string { return time.Now().In(zone(c.offset)).Format(c.layout) }
			twins(t, model.DuplicateEffect, "called POST pay.example/charges twice", func(broken bool) props.Service {
				return briefly(charging(func(m model.Message) string {
					if broken {
						m.ID += stamp()
					}
					return fmt.Sprintf("%x", sha256.Sum256([]byte(m.ID)))
				}))
			})
		})
	}
}

// The inbox is not observed. In the twin, the date is only kept beside the id.
func TestAnInboxKeyedByTheDateInAnotherZone(t *testing.T) {
	sqltest.SkipUnderRace(t)
	inboxKeyedByTheDate(t, func(s props.Service) props.Service { return s })
}

func inboxKeyedByTheDate(t *testing.T, on func(props.Service) props.Service) {
	twins(t, model.DuplicateEffect, "applied evt-1001 twice", func(broken bool) props.Service {
		s := warehouse(func(db *sql.DB) model.Handler {
			return func(ctx context.Context, m model.Message) error {
				day := time.Now().In(zone(-8 * time.Hour)).Format(time.DateOnly)
				if broken {
					m.ID += day
				}
				return once(db, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
					_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, day)
					return err
				})(ctx, m)
			}
		})
		s.Database.Schema += `; CREATE TABLE sales (day text)`
		s.Input, s.Observe = s.Input[:1], props.Tables("sales")
		return on(briefly(s))
	})
}

// The stall takes the run into the next hour of the service's zone.
func TestTheHourOfAnotherZoneRaisesNoAlarm(t *testing.T) {
	sqltest.SkipUnderRace(t)
	s := inTx(`CREATE TABLE sales (hour)`, props.Tables("sales"), func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, time.Now().In(zone(5*time.Hour+45*time.Minute)).Format("15"))
		return err
	})
	s.Input, s.Broker.Lease = s.Input[:1], 20*time.Minute
	cleared(t, s, "follow the clock: sales.hour")
}
