// Package schema creates the tables of the outbox and the inbox, and records
// their version in the table ackward_versions.
package schema

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Schema is one version of a group of tables.
type Schema struct {
	Name    string
	Version int
	// Statements create the tables, and do nothing where they exist.
	Statements []string
}

const versions = `CREATE TABLE IF NOT EXISTS ackward_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL)`

func (s Schema) stamp() string {
	return fmt.Sprintf(`INSERT INTO ackward_versions (name, version) VALUES ('%s', %d) ON CONFLICT DO NOTHING`, s.Name, s.Version)
}

// String returns the schema as a script.
func (s Schema) String() string {
	return versions + ";\n" + strings.Join(s.Statements, ";\n") + ";\n" + s.stamp() + ";\n"
}

// Migrate creates the tables unless they exist, and refuses another version.
func (s Schema) Migrate(ctx context.Context, db *sql.DB) error {
	var found int
	read := func() error {
		return db.QueryRowContext(ctx, `SELECT version FROM ackward_versions WHERE name = $1`, s.Name).Scan(&found)
	}
	// Reading first spares every later start the locks that CREATE takes, and
	// the right to create. PostgreSQL fails the loser of two concurrent CREATEs
	// in spite of IF NOT EXISTS, so try again.
	err := read()
	for try := 0; err != nil && try < 3; try++ {
		if err = s.create(ctx, db); err == nil {
			err = read()
		}
	}
	if err != nil {
		return fmt.Errorf("%s: create tables: %w", s.Name, err)
	}
	if found != s.Version {
		return fmt.Errorf("%s: the tables have version %d, and this program knows only version %d", s.Name, found, s.Version)
	}
	return nil
}

func (s Schema) create(ctx context.Context, db *sql.DB) error {
	if _, err := db.ExecContext(ctx, versions); err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// Whoever writes the version makes the tables, and the others wait here.
	result, err := tx.ExecContext(ctx, s.stamp())
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n == 0 || err != nil {
		return err
	}
	for _, statement := range s.Statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// IsText reports whether both databases store s in a TEXT column as it is.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }
