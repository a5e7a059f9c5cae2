package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/postgres"
	"github.com/ackward-dev/ackward/model"
)

func TestSettingsAndSchema(t *testing.T) {
	ctx, url := t.Context(), server.ForTest(t, server.Config{Kind: server.Postgres}).DirectURL()
	open := func(parameters, prefix string, c postgres.Config) adapter.Broker {
		t.Helper()
		b, err := c.Open(ctx, url+parameters, postgres.Options{Prefix: prefix})
		if err == nil {
			t.Cleanup(func() { b.Close() })
			_, err = b.Subscribe(ctx, "t", "s")
		}
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	db, err := pgx.Connect(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close(ctx)
	m := model.Message{ID: "a", Topic: "t"}

	if g := open("&synchronous_commit=off", "", postgres.Config{}).Guarantees(); g.Has(model.SurvivesKill) {
		t.Error("it promises to survive a kill without waiting for its log")
	}
	open("", "fast", postgres.Config{Unlogged: true})
	if g := open("", "fast", postgres.Config{}).Guarantees(); g.Has(model.SurvivesKill) {
		t.Error("it promises to survive a kill on tables that another made unlogged")
	}
	err = open("&default_transaction_isolation=serializable", "", postgres.Config{}).Publish(ctx, m)
	if !strings.Contains(fmt.Sprint(err), "read committed") {
		t.Errorf("under another isolation level: got %v", err)
	}

	if err := open("", "", postgres.Config{DedupWindow: time.Millisecond}).Publish(ctx, m); err != nil {
		t.Fatal(err)
	}
	for ids, deadline := 1, time.Now().Add(time.Minute); ids > 0; time.Sleep(20 * time.Millisecond) {
		if err := db.QueryRow(ctx, "SELECT count(*) FROM ackward_default.seen").Scan(&ids); err != nil || time.Now().After(deadline) {
			t.Fatalf("an id outlives its window: %v", err)
		}
	}

	if _, err := db.Exec(ctx, "UPDATE ackward_default.format SET version = 99"); err != nil {
		t.Fatal(err)
	}
	if _, err := postgres.Open(ctx, url, postgres.Options{}); !strings.Contains(fmt.Sprint(err), "format 99") {
		t.Errorf("a newer format: got %v", err)
	}
}
