package sqlseam

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"strings"
)

const databaseSQL = "database/sql"

// Connect implements [driver.Connector].
func (c *Client) Connect(context.Context) (driver.Conn, error) {
	return conn{c.Session(databaseSQL)}, nil
}

// Driver implements [driver.Connector].
func (c *Client) Driver() driver.Driver { return c }

// Open implements [driver.Driver].
func (c *Client) Open(string) (driver.Conn, error) { return c.Connect(context.Background()) }

// conn shows a session to database/sql. It never returns driver.ErrBadConn
// from a call, which would have database/sql hide the fault by trying again.
type conn struct{ *Session }

func (c conn) IsValid() bool { return !c.Broken() }

func (c conn) ResetSession(context.Context) error {
	if c.Broken() {
		return driver.ErrBadConn
	}
	return nil
}

// CheckNamedValue leaves the arguments to the real driver.
func (c conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c conn) Prepare(text string) (driver.Stmt, error) { return stmt{c, text}, nil }

func (c conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	text := "BEGIN"
	switch level := sql.IsolationLevel(opts.Isolation); level {
	case sql.LevelDefault:
	case sql.LevelSnapshot:
		text += " ISOLATION LEVEL REPEATABLE READ"
	default:
		text += " ISOLATION LEVEL " + strings.ToUpper(level.String())
	}
	if opts.ReadOnly {
		text += " READ ONLY"
	}
	if _, err := c.exec(ctx, text, nil, false); err != nil {
		return nil, err
	}
	c.deadline, _ = ctx.Deadline()
	return tx{c, ctx}, nil
}

// ExecContext is the one call after whose panic database/sql frees the
// connection. After any other it would stay taken, and might block the service.
func (c conn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	return c.exec(ctx, text, args, true)
}

func (c conn) exec(ctx context.Context, text string, args []driver.NamedValue, mayPanic bool) (res driver.Result, err error) {
	st, err := c.Statement(text)
	if err != nil {
		return nil, err
	}
	// PostgreSQL answers COMMIT with a rollback once a statement has failed.
	doubtful := st.kind == commits && c.failed && !c.stage.db.exclusive
	res = driver.ResultNoRows
	err = c.do(ctx, st, mayPanic, func(w *wire, text string) (reply Reply) {
		if doubtful && w.run("SELECT") != nil {
			return Reply{Err: errRolledBack}
		}
		if res, reply.Err = w.exec(text, values(args)...); reply.Err == nil && st.kind == writes {
			reply.Rows, _ = res.RowsAffected() // a driver that cannot count leaves 0
		}
		return reply
	})
	return res, err
}

func (c conn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	all, err := c.query(ctx, text, values(args))
	if c.cut {
		// Drivers stream their rows, so that only Rows.Err tells of this.
		all.Values = all.Values[:len(all.Values)/2]
	} else if err != nil {
		return nil, err
	}
	return &cursor{all: all, err: err, typed: !c.stage.db.exclusive}, nil
}

func (s *Session) query(ctx context.Context, text string, args []any) (all rows, err error) {
	st, err := s.Statement(text)
	if err != nil {
		return all, err
	}
	err = s.do(ctx, st, false, func(w *wire, text string) (reply Reply) {
		if all, reply.Err = w.query(text, args...); s.client.gate != nil {
			reply.Rows, reply.Answer = int64(len(all.Values)), all.answer()
		}
		return reply
	})
	return all, err
}

func values(args []driver.NamedValue) []any {
	list := make([]any, len(args))
	for i, arg := range args {
		if list[i] = arg.Value; arg.Name != "" {
			list[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return list
}

type tx struct {
	conn conn
	ctx  context.Context
}

func (t tx) Commit() error {
	_, err := t.conn.exec(t.ctx, "COMMIT", nil, false)
	return err
}

func (t tx) Rollback() error { return t.conn.rollback() }

type stmt struct {
	conn conn
	text string
}

func (s stmt) Close() error  { return nil }
func (s stmt) NumInput() int { return -1 }

// database/sql calls these two only on a statement that lacks the next two.
func (s stmt) Exec([]driver.Value) (driver.Result, error) { return nil, driver.ErrSkip }
func (s stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, driver.ErrSkip }

func (s stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.exec(ctx, s.text, args, false)
}

func (s stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.text, args)
}

type cursor struct {
	all  rows
	next int
	// err, if set, comes after the rows.
	err error
	// typed is false for SQLite, where each value has a type of its own.
	typed bool
}

func (c *cursor) Columns() []string { return c.all.Columns }
func (c *cursor) Close() error      { return nil }

func (c *cursor) Next(into []driver.Value) error {
	if c.next == len(c.all.Values) {
		return cmp.Or(c.err, io.EOF)
	}
	for i, v := range c.all.Values[c.next] {
		into[i] = v
	}
	c.next++
	return nil
}

func (c *cursor) ColumnTypeDatabaseTypeName(i int) string { return c.all.types[i].DatabaseTypeName() }
func (c *cursor) ColumnTypeLength(i int) (int64, bool)    { return c.all.types[i].Length() }
func (c *cursor) ColumnTypeNullable(i int) (bool, bool)   { return c.all.types[i].Nullable() }

func (c *cursor) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return c.all.types[i].DecimalSize()
}

func (c *cursor) ColumnTypeScanType(i int) reflect.Type {
	if c.typed {
		return c.all.types[i].ScanType()
	}
	if len(c.all.Values) > 0 && c.all.Values[0][i] != nil {
		return reflect.TypeOf(c.all.Values[0][i])
	}
	return reflect.TypeFor[any]()
}
