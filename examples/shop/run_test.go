package shop_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

// On the embedded broker, with an email provider that does not answer.
func TestNeitherSlowEmailNorPoisonStopsTheShop(t *testing.T) {
	db, b := sqltest.Open(t, "sqlite"), broker.New(broker.Options{MaxAttempts: 3, Backoff: -1})
	defer b.Close()
	sqltest.Exec(t, db, shop.Schema)
	answer := make(chan struct{})
	provider := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-answer }))
	defer provider.Close()

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	s, err := shop.Open(ctx, db, outbox.SQLite, b, shop.Mailer{Client: provider.Client(), URL: provider.URL}, slog.New(slog.DiscardHandler))
	sqltest.Must(t, err)
	var running errgroup.Group
	running.Go(func() error { return s.Run(ctx) })
	defer func() { close(answer); stop(); sqltest.Must(t, running.Wait()) }()

	sqltest.Must(t, b.Publish(ctx, model.Message{ID: "poison", Topic: "orders", Key: twoMugs.ID}))
	sqltest.Must(t, s.Pay(ctx, twoMugs))
	sqltest.Must(t, s.Pay(ctx, oneMug))
	for sqltest.Count(t, db, `SELECT count(*) FROM stock, points WHERE stock.n = 7 AND points.n = 3`) == 0 {
		sqltest.Must(t, ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
	if dead, err := b.DeadLetters(ctx, "warehouse", 10); err != nil || len(dead) != 1 || dead[0].ID != "poison" {
		t.Errorf("the dead letters are %v (%v), want the poison", dead, err)
	}
}
