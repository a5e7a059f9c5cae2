// Shop sells two mugs and prints what each part of the shop made of the order.
package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/model"
)

// connect is the one line to change for another broker, as in
//
//	return redis.Open(ctx, "redis://localhost:6379", redis.Options{MaxAttempts: 3})
func connect(ctx context.Context) (model.Broker, error) {
	return broker.New(broker.Options{MaxAttempts: 3}), ctx.Err()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b, err := connect(ctx)
	if err == nil {
		defer b.Close()
		err = sell(ctx, b, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func sell(ctx context.Context, b model.Broker, out io.Writer) error {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
	if _, err := db.ExecContext(ctx, shop.Schema); err != nil {
		return err
	}

	mailed := make(chan struct{})
	noteMail := sync.OnceFunc(func() { close(mailed) })
	provider := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { noteMail() }))
	defer provider.Close()

	s, err := shop.Open(ctx, db, outbox.SQLite, b, shop.Mailer{Client: provider.Client(), URL: provider.URL}, slog.Default())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.Run(ctx) })
	g.Go(func() error {
		defer stop()
		// A server may remember the last run's event, so the order is a new one.
		order := shop.Order{ID: rand.Text(), Customer: "customer@example.com", SKU: "mug", Pieces: 2, Cents: 2400}
		if err := s.Pay(ctx, order); err != nil {
			return err
		}
		fmt.Fprintln(out, "checkout    2 of 10 mugs are paid")
		select {
		case <-mailed:
			fmt.Fprintln(out, "email       the confirmation is sent")
		case <-ctx.Done():
		}
		return report(ctx, db, out)
	})
	return g.Wait()
}

// report waits for each part's work to show in its table.
func report(ctx context.Context, db *sql.DB, out io.Writer) error {
	for _, part := range []struct{ format, query string }{
		{"warehouse   %s mugs are left\n", `SELECT n FROM stock WHERE n < 10`},
		{"accounting  %s cents are booked\n", `SELECT cents FROM ledger`},
		{"app         the order is %s\n", `SELECT status FROM statuses`},
		{"loyalty     %s points are given\n", `SELECT n FROM points`},
		{"picking     the order is %s\n", `SELECT state FROM orders WHERE state <> 'New'`},
	} {
		var value sql.NullString
		for ; !value.Valid; time.Sleep(10 * time.Millisecond) {
			if err := db.QueryRowContext(ctx, `SELECT (`+part.query+`)`).Scan(&value); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, part.format, value.String)
	}
	return nil
}
