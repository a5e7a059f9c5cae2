package props_test

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func TestServiceOnPostgres(t *testing.T) {
	address := server.ForTest(t, server.Config{Kind: server.Postgres}).DirectURL()
	on := func(s props.Service) props.Service {
		s.Database.Driver, s.Database.URL = "pgx", address
		s.Database.Schema = strings.Replace(s.Database.Schema, "n INTEGER", "n BIGINT", 1)
		return s
	}
	for name, test := range map[string]func(*testing.T, func(props.Service) props.Service){
		"inbox": postgresInbox, "deadlock": postgresDeadlock, "clock": postgresClock, "sqlx": postgresSQLX, "gorm": postgresGORM,
		"zone": inboxKeyedByTheDate,
	} {
		t.Run(name, func(t *testing.T) { test(t, on) })
	}

	t.Run("wrong user", func(t *testing.T) {
		wrong, _ := url.Parse(address)
		wrong.User = url.UserPassword("nobody", "hunter2")
		s := on(warehouse(takeStock))
		s.Database.URL, s.Search.ReportOnly = wrong.String(), true
		if r := says(t, props.CheckService(t, s), "inconclusive", "creating a throw-away database"); strings.Contains(r.String(), "hunter2") {
			t.Errorf("the report shows the password:\n%s", r)
		}
	})

	db, err := sql.Open("pgx", address)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var left int
	err = db.QueryRow(`SELECT (SELECT count(*) FROM pg_database WHERE datname LIKE 'ackward\_%') + (SELECT count(*) FROM pg_stat_user_tables)`).Scan(&left)
	if err != nil || left != 0 {
		t.Errorf("%d databases and tables are left on the server (%v)", left, err)
	}
}

func postgresInbox(t *testing.T, on func(props.Service) props.Service) {
	caught(t, on(warehouse(takeStock)), model.DuplicateEffect)
	cleared(t, on(warehouse(takeStockOnce)))
}

// Two handlers lock two rows in opposite orders. The server ends one, which is then tried again.
func postgresDeadlock(t *testing.T, on func(props.Service) props.Service) {
	s := on(inTx(`INSERT INTO stock VALUES ('cup', 10)`, props.Tables("stock"), func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		for _, sku := range map[string][]string{"1001": {"mug", "cup"}, "1002": {"cup", "mug"}}[m.Key] {
			if _, err := tx.ExecContext(ctx, `UPDATE stock SET n = n - 1 WHERE sku = $1`, sku); err != nil {
				return err
			}
		}
		return nil
	}))
	cleared(t, s)
	s.Search.Script = "pause at warehouse/1 sql 4\npause at warehouse/2 sql 4"
	cleared(t, s, "deadlock detected")
}

// A job falls due ten seconds after a column default's now(), on virtual time.
func postgresClock(t *testing.T, on func(props.Service) props.Service) {
	s := on(warehouse(nil))
	s.Database.Schema += `; CREATE TABLE jobs (id text PRIMARY KEY, done bool DEFAULT false, made timestamptz DEFAULT now(), ran timestamptz)`
	s.Start = func(env *props.Env) {
		env.Subscribe("orders", "warehouse", func(ctx context.Context, m model.Message) error {
			_, err := env.DB.ExecContext(ctx, `INSERT INTO jobs (id) VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
			return err
		})
		env.Go("jobs", func(ctx context.Context) error {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				_, _ = env.DB.ExecContext(ctx, `UPDATE jobs SET done = true, ran = now() WHERE NOT done AND made < CURRENT_TIMESTAMP - interval '10 s'`)
			}
			return nil
		})
	}
	s.Observe = props.Tables("jobs")
	s.Finally = func(state *props.State) error {
		var right bool
		if err := state.DB.QueryRow(`SELECT bool_and(done AND ran > made + interval '10 s' AND ran <= $1) FROM jobs`, time.Now()).Scan(&right); err != nil || right {
			return err
		}
		return errors.New("a job ran too soon, or never")
	}
	s.Search.Schedules = 30
	cleared(t, s)
}

func postgresSQLX(t *testing.T, on func(props.Service) props.Service) {
	locking := func(lock string) props.Service {
		return on(warehouse(func(plain *sql.DB) model.Handler {
			db := sqlx.NewDb(plain, "pgx")
			return func(ctx context.Context, m model.Message) error {
				tx, err := db.BeginTxx(ctx, nil)
				if err != nil {
					return err
				}
				defer func() { _ = tx.Rollback() }()
				var item struct {
					SKU string
					N   int
				}
				var fresh []string
				if err := tx.SelectContext(ctx, &fresh, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING RETURNING id`, m.ID); len(fresh) == 0 {
					return err
				}
				if err := tx.GetContext(ctx, &item, `SELECT * FROM stock `+lock); err != nil {
					return err
				}
				item.N--
				if _, err := tx.NamedExecContext(ctx, `UPDATE stock SET n = :n WHERE sku = :sku`, item); err != nil {
					return err
				}
				return tx.Commit()
			}
		}))
	}
	caught(t, locking(""), model.WrongState, "Two handlers overlapped", "service_postgres_test.go:")
	cleared(t, locking("FOR UPDATE"))
}

type shipment struct {
	gorm.Model
	Event   string
	Parcels []parcel
}

type parcel struct {
	ID, ShipmentID uint
	Pieces         string
}

type receipt struct{ ID string }

func postgresGORM(t *testing.T, on func(props.Service) props.Service) {
	open := func(db *sql.DB) *gorm.DB {
		orm, err := gorm.Open(postgres.New(postgres.Config{Conn: db}), &gorm.Config{Logger: logger.Discard, PrepareStmt: true})
		if err != nil {
			panic(err)
		}
		return orm
	}
	shipping := func(checked bool) props.Service {
		s := on(warehouse(func(db *sql.DB) model.Handler {
			orm := open(db)
			return func(ctx context.Context, m model.Message) error {
				return orm.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
					first := tx.Clauses(clause.OnConflict{DoNothing: true}).Create(&receipt{m.ID})
					if first.Error != nil || checked && first.RowsAffected == 0 {
						return first.Error
					}
					return tx.Create(&shipment{Event: m.ID, Parcels: []parcel{{Pieces: string(m.Payload)}}}).Error
				})
			}
		}))
		s.Database.Migrate = func(db *sql.DB) error { return open(db).AutoMigrate(&shipment{}, &parcel{}, &receipt{}) }
		s.Observe = props.Tables("shipments", "parcels")
		return s
	}
	caught(t, shipping(false), model.DuplicateEffect, "service_postgres_test.go:")
	s := shipping(true)
	cleared(t, s, "parcels.id, parcels.shipment_id, shipments.id", "shipments.created_at")

	// A service may also migrate as it starts.
	migrate, start := s.Database.Migrate, s.Start
	s.Database.Migrate, s.Search.Script = nil, "connection-broken at warehouse/1 commit 1"
	s.Start = func(env *props.Env) {
		if err := migrate(env.DB); err != nil {
			panic(err)
		}
		start(env)
	}
	cleared(t, s, "parcels.id, parcels.shipment_id, shipments.id")
}
