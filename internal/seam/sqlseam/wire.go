package sqlseam

import (
	"context"
	"database/sql"
	"fmt"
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

// rows is a whole result.
type rows struct {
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

func (w *wire) query(text string, args ...any) (rows, error) {
	result, err := w.open(text, args)
	if err != nil {
		return rows{}, err
	}
	defer result.Close()
	all := rows{types: w.shapes[text]}
	if all.Columns, err = result.Columns(); err != nil {
		return rows{}, err
	}
	if len(all.types) != len(all.Columns) {
		if all.types, err = result.ColumnTypes(); err != nil {
			return rows{}, err
		}
		if len(w.shapes) >= cacheSize {
			clear(w.shapes)
		}
		w.shapes[text] = all.types
	}
	into := make([]any, len(all.Columns))
	for result.Next() {
		row := make([]any, len(into))
		for i := range row {
			into[i] = &row[i]
		}
		if err := result.Scan(into...); err != nil {
			return rows{}, err
		}
		all.Values = append(all.Values, row)
	}
	return all, result.Err()
}

// strings returns the first column of a query.
func (w *wire) strings(text string, args ...any) ([]string, error) {
	all, err := w.query(text, args...)
	column := make([]string, len(all.Values))
	for i, row := range all.Values {
		column[i] = textOf(row[0])
	}
	return column, err
}

// textOf returns a text, which a driver may give as bytes.
func textOf(v any) string { return fmt.Sprintf("%s", v) }

// answer returns every value, each followed by a zero byte.
func (r rows) answer() (b []byte) {
	for _, row := range r.Values {
		for _, v := range row {
			switch v := v.(type) {
			case []byte:
				b = append(b, v...)
			case string:
				b = append(b, v...)
			default:
				b = fmt.Append(b, v)
			}
			b = append(b, 0)
		}
	}
	return b
}
