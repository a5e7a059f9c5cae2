// Package sqltest gives tests empty databases of both kinds. The tests of one
// package share one private PostgreSQL server.
package sqltest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"github.com/ackward-dev/ackward/chaos/server"
)

var (
	running *server.Server
	start   = sync.OnceValue(func() (err error) {
		running, err = server.Start(context.Background(), server.Config{Kind: server.Postgres})
		return err
	})
	schemas atomic.Int64
)

// Main is the body of TestMain. It stops the server if a test started it.
func Main(m *testing.M) {
	m.Run()
	if running != nil {
		if err := running.Close(); err != nil {
			panic(err)
		}
	}
}

// PostgresURL returns the address of the shared server. If PostgreSQL is not
// installed it skips t, unless the environment variable CI is set.
func PostgresURL(t testing.TB) string {
	t.Helper()
	err := start()
	if (errors.Is(err, server.ErrNotInstalled) || errors.Is(err, errors.ErrUnsupported)) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return running.DirectURL()
}

// Drivers names both kinds of database.
var Drivers = []string{"sqlite", "pgx"}

// Open returns an empty database that syncs every commit and is closed when t
// ends.
func Open(t testing.TB, driver string) *sql.DB {
	t.Helper()
	if driver == "sqlite" {
		return open(t, driver, filepath.Join(t.TempDir(), "test.db")+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	}
	address, err := url.Parse(PostgresURL(t))
	if err != nil {
		t.Fatal(err)
	}
	schema := fmt.Sprint("test", schemas.Add(1))
	query := address.Query()
	query.Set("search_path", schema)
	address.RawQuery = query.Encode()
	db := open(t, driver, address.String())
	if _, err := db.Exec("CREATE SCHEMA " + schema); err != nil {
		t.Fatal(err)
	}
	return db
}

func open(t testing.TB, driver, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	if err == nil {
		t.Cleanup(func() { db.Close() })
		err = db.Ping()
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// Each runs test on an empty database of each kind.
func Each(t *testing.T, test func(t *testing.T, db *sql.DB, driver string)) {
	for _, driver := range Drivers {
		t.Run(driver, func(t *testing.T) { test(t, Open(t, driver), driver) })
	}
}

// Must fails t if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Count returns the one number that query yields.
func Count(t testing.TB, db *sql.DB, query string) (n int) {
	t.Helper()
	Must(t, db.QueryRow(query).Scan(&n))
	return n
}

// Exec runs a statement that must succeed.
func Exec(t testing.TB, db *sql.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.Exec(statement, args...)
	Must(t, err)
}
