package sqlseam

import (
	"database/sql"
	"errors"
	"regexp"
	"slices"

	"github.com/ackward-dev/ackward/chaos/seam"
)

var (
	errViewWrites = errors.New("an invariant or observation may only read")

	// tableName matches a name that may be quoted or qualified. No query does.
	tableName = regexp.MustCompile(`^([\pL\pN_$.]|"[^"]*"|\x60[^\x60]*\x60|\[[^]]*])+$`)
	lowerWord = regexp.MustCompile(`^[a-z0-9_]+$`)
)

// Inspect implements [seam.Inspector].
func (d *database) Inspect(f func(*sql.DB)) error {
	return d.view(func(c *Client) error {
		db := sql.OpenDB(c)
		defer c.fence()
		defer db.Close()
		f(db)
		return nil
	})
}

// Records returns the rows of a table or of a query.
func (d *database) Records(name string) ([]seam.Record, error) {
	query := name
	switch {
	case lowerWord.MatchString(name), d.exclusive && slices.Contains(d.tables, name):
		query = "SELECT * FROM " + quote(name) // it may be a keyword, such as order
	case tableName.MatchString(name):
		query = "SELECT * FROM " + name
	}
	var all rows
	err := d.view(func(c *Client) (err error) {
		session := c.Session(databaseSQL)
		defer session.Close()
		all, err = session.query(c.stage.run.Context(), query, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	records := make([]seam.Record, len(all.Values))
	for i, values := range all.Values {
		records[i] = make(seam.Record, len(values))
		for j, v := range values {
			records[i][j] = seam.Field{Name: all.Columns[j], Value: v}
		}
	}
	return records, nil
}

// view calls f with a client that reads what has been committed, unless that
// would show a transaction half done, as it can on SQLite.
func (d *database) view(f func(*Client) error) error {
	s := d.stage.Load()
	if d.exclusive {
		s.inspecting.Lock()
		defer s.inspecting.Unlock()
		s.mu.Lock()
		busy := s.owner != nil && len(s.owner.wrote) > 0
		s.mu.Unlock()
		if busy {
			return seam.ErrUncommitted
		}
	}
	return f(&Client{stage: s})
}
