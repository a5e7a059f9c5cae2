package sqlseam

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
)

// cacheSize bounds what is kept per text, for code that writes values into its SQL.
const cacheSize = 1024

// A wire is a real connection. It never sees a run's context, whose channels
// belong to a bubble.
type wire struct {
	conn *sql.Conn
	pid  int64
	// prepared is nil where the driver keeps statements itself.
	prepared map[string]*sql.Stmt
	shapes   map[string][]*sql.ColumnType
}

// Rows is a whole result.
type Rows struct {
	Columns []string
	Values  [][]any
	types   []*sql.ColumnType
}

func newWire(db *sql.DB) (*wire, error) {
	conn, err := db.Conn(context.Background())
	return &wire{conn: conn, shapes: map[string][]*sql.ColumnType{}}, err
}

func (w *wire) forget() {
	for _, stmt := range w.prepared {
		stmt.Close()
	}
	clear(w.prepared)
	clear(w.shapes)
}

func (w *wire) stmt(text string) (*sql.Stmt, error) {
	stmt, ok := w.prepared[text]
	if ok {
		return stmt, nil
	}
	if len(w.prepared) >= cacheSize {
		w.forget()
	}
	stmt, err := w.conn.PrepareContext(context.Background(), text)
	if err == nil {
		w.prepared[text] = stmt
	}
	return stmt, err
}

func (w *wire) exec(text string, args ...any) (sql.Result, error) {
	if w.prepared == nil {
		return w.conn.ExecContext(context.Background(), text, args...)
	}
	stmt, err := w.stmt(text)
	if err != nil {
		return nil, err
	}
	return stmt.Exec(args...)
}

// run executes texts in turn, up to the first that fails.
func (w *wire) run(texts ...string) error {
	for _, text := range texts {
		if _, err := w.exec(text); err != nil {
			return err
		}
	}
	return nil
}

func (w *wire) open(text string, args []any) (*sql.Rows, error) {
	if w.prepared == nil {
		return w.conn.QueryContext(context.Background(), text, args...)
	}
	stmt, err := w.stmt(text)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

func (w *wire) query(text string, args ...any) (Rows, error) {
	rows, err := w.open(text, args)
	if err != nil {
		return Rows{}, err
	}
	defer rows.Close()
	all := Rows{types: w.shapes[text]}
	if all.Columns, err = rows.Columns(); err != nil {
		return Rows{}, err
	}
	if len(all.types) != len(all.Columns) {
		if all.types, err = rows.ColumnTypes(); err != nil {
			return Rows{}, err
		}
		if len(w.shapes) >= cacheSize {
			clear(w.shapes)
		}
		w.shapes[text] = all.types
	}
	into := make([]any, len(all.Columns))
	for rows.Next() {
		row := make([]any, len(into))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return Rows{}, err
		}
		all.Values = append(all.Values, row)
	}
	return all, rows.Err()
}

// strings returns the first column of a query.
func (w *wire) strings(text string, args ...any) ([]string, error) {
	rows, err := w.query(text, args...)
	column := make([]string, len(rows.Values))
	for i, row := range rows.Values {
		column[i] = fmt.Sprintf("%s", row[0])
	}
	return column, err
}

var digestSeed = maphash.MakeSeed()

func (r Rows) digest() uint64 {
	var h maphash.Hash
	h.SetSeed(digestSeed)
	for _, row := range r.Values {
		for _, v := range row {
			if b, ok := v.([]byte); ok {
				h.Write(b)
			} else {
				fmt.Fprint(&h, v, 0)
			}
		}
	}
	return h.Sum64()
}
