// Package schema creates and upgrades the tables of the outbox and the inbox,
// and records their version in the table ackward_versions.
package schema

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Schema is one version of a group of tables.
type Schema struct {
	Name    string
	Version int
	// Statements create the tables, and do nothing where they exist.
	Statements []string
	// Upgrade takes tables of the version before to the point from which
	// Statements complete them.
	Upgrade []string
}

// ErrNotUpgraded is wrapped by the error of a Migrate that found tables of the
// version before, and left them as they were.
var ErrNotUpgraded = errors.New("the tables could not be upgraded")

const versions = `CREATE TABLE IF NOT EXISTS ackward_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)`

func (s Schema) stamp() string {
	return fmt.Sprintf(`INSERT INTO ackward_versions (name, version) VALUES ('%s', %d) ON CONFLICT DO NOTHING`, s.Name, s.Version)
}

func (s Schema) restamp() string {
	return fmt.Sprintf(`UPDATE ackward_versions SET version = %d WHERE name = '%s' AND version = %d`, s.Version, s.Name, s.Version-1)
}

func script(parts ...[]string) string { return strings.Join(slices.Concat(parts...), ";\n") + ";\n" }

// String returns the schema as a script.
func (s Schema) String() string { return script([]string{versions}, s.Statements, []string{s.stamp()}) }

// UpgradeScript returns the script that upgrades tables of the version before.
func (s Schema) UpgradeScript() string { return script(s.Upgrade, s.Statements, []string{s.restamp()}) }

// Migrate creates the tables unless they exist, upgrades those of the version
// before, and refuses any other.
func (s Schema) Migrate(ctx context.Context, db *sql.DB) error {
	var found int
	read := func() error {
		return db.QueryRowContext(ctx, `SELECT version FROM ackward_versions WHERE name = $1`, s.Name).Scan(&found)
	}
	// Reading first spares every later start the locks that CREATE takes, and
	// the right to create. PostgreSQL fails the loser of two concurrent CREATEs
	// in spite of IF NOT EXISTS, and under strict isolation the loser of two
	// upgrades, so try again.
	const tries = 3
	err := read()
	for try := 0; err != nil && try < tries; try++ {
		if _, err = db.ExecContext(ctx, versions); err == nil {
			err = apply(ctx, db, s.stamp(), s.Statements)
		}
		if err == nil {
			err = read()
		}
	}
	if err != nil {
		return fmt.Errorf("%s: create tables: %w", s.Name, err)
	}
	if found == s.Version-1 && s.Upgrade != nil {
		for range tries {
			if err = apply(ctx, db, s.restamp(), slices.Concat(s.Upgrade, s.Statements)); err == nil {
				return nil
			}
		}
		return fmt.Errorf("%s: %w from version %d: %w", s.Name, ErrNotUpgraded, found, err)
	}
	if found != s.Version {
		return fmt.Errorf("%s: the tables have version %d, and this program knows none after version %d", s.Name, found, s.Version)
	}
	return nil
}

// apply runs statements in one transaction with stamp, if that changes a row.
func apply(ctx context.Context, db *sql.DB, stamp string, statements []string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// Whoever writes the version does the work, and the others wait here.
	result, err := tx.ExecContext(ctx, stamp)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n == 0 || err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// IsText reports whether both databases store s in a TEXT column as it is.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }
