// Package pgxenv lets [props.CheckService] check code that takes a native
// *pgxpool.Pool. Give the service a PostgreSQL database with the driver "pgx",
// which this package registers, and call [Pool] in its Start function.
//
// The pool is pgx's own. Its connections end in the check, which takes a step
// for each statement, batch or copy, and passes it on to the real server.
package pgxenv

import (
	"context"
	"net"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/props"
)

// library is the module whose lines a story passes over.
const library = "github.com/jackc/pgx/v5"

// Parsing reads files and the environment, which is too slow for every run.
var baseConfig = sync.OnceValues(func() (*pgxpool.Config, error) {
	return pgxpool.ParseConfig("host=ackward.invalid user=ackward sslmode=disable target_session_attrs=any pool_max_conns=16")
})

// Pool returns a pool on env's database, which is closed with the instance.
// configure may change its settings, such as AfterConnect, but not where it
// connects. Pool panics if the database is not PostgreSQL.
func Pool(env *props.Env, configure ...func(*pgxpool.Config)) *pgxpool.Pool {
	if env.DB == nil || !env.DB.Driver().(*sqlseam.Client).Postgres() {
		panic(`pgxenv.Pool needs props.SQL{Driver: "pgx", URL: …}`)
	}
	client := env.DB.Driver().(*sqlseam.Client)
	base, err := baseConfig()
	if err != nil {
		panic(err)
	}
	config := base.Copy()
	for _, f := range configure {
		f(config)
	}
	conn := config.ConnConfig
	conn.TLSConfig, conn.Fallbacks = nil, nil
	conn.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	conn.DialFunc = func(context.Context, string, string) (net.Conn, error) { return newLink(client.Session(library)), nil }
	if conn.Tracer == nil {
		conn.Tracer = tracer{}
	} else {
		conn.Tracer = multitracer.New(conn.Tracer, tracer{})
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		panic(err)
	}
	// Close waits for connections that the service may never release.
	client.OnEnd(func() { go pool.Close() })
	return pool
}

// tracer tells a link the context of the call that is using it.
type tracer struct{}

func use(ctx context.Context, conn *pgx.Conn) context.Context {
	l := conn.PgConn().Conn().(*link)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ctx = ctx
	return ctx
}

func (tracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return use(ctx, conn)
}

func (tracer) TraceBatchStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return use(ctx, conn)
}

func (tracer) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceCopyFromStartData) context.Context {
	return use(ctx, conn)
}

func (tracer) TraceQueryEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceQueryEndData) {
	use(context.Background(), conn)
}

func (tracer) TraceBatchEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceBatchEndData) {
	use(context.Background(), conn)
}

func (tracer) TraceCopyFromEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceCopyFromEndData) {
	use(context.Background(), conn)
}

func (tracer) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
