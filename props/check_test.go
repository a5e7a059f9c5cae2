package props_test

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// twoMessages is a service that handles two messages, of two keys, with one counter.
func twoMessages(search props.Search, handle func(context.Context, *sql.DB, model.Message) error) props.Service {
	search.ReportOnly = true
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE seen (id TEXT PRIMARY KEY); CREATE TABLE tally (n INTEGER); INSERT INTO tally VALUES (0)`},
		Start: func(env *props.Env) {
			env.Subscribe("in", "counter", func(ctx context.Context, m model.Message) error { return handle(ctx, env.DB, m) })
		},
		Input:   props.Messages("in", model.Message{ID: "evt-1", Key: "a"}, model.Message{ID: "evt-2", Key: "b"}),
		Observe: props.Tables("seen", "tally"),
		Search:  search,
	}
}

func markSeen(ctx context.Context, db *sql.DB, m model.Message) error {
	_, err := db.ExecContext(ctx, `INSERT INTO seen VALUES ($1) ON CONFLICT DO NOTHING`, m.ID)
	return err
}

func TestAServiceHoldsOnlyOnEverySingleMove(t *testing.T) {
	t.Setenv("ACKWARD_SCHEDULES", "")
	t.Setenv("ACKWARD_SHARD", "")
	short := props.CheckService(t, twoMessages(props.Search{Schedules: 5}, markSeen))
	advice := regexp.MustCompile(`ACKWARD_SCHEDULES to (\d+) or more`).FindStringSubmatch(short.Reason)
	if short.Verdict != model.Inconclusive || advice == nil {
		t.Fatalf("five schedules gave:\n%s", short)
	}
	budget, _ := strconv.Atoi(advice[1])
	for _, search := range []props.Search{{Schedules: budget}, {Schedules: budget/2 + 3, Shard: "2/2"}, {Script: "ack-lost at counter/1 ack 1"}} {
		if r := props.CheckService(t, twoMessages(search, markSeen)); r.Verdict != model.Held {
			t.Errorf("%+v gave:\n%s", search, r)
		}
	}
}

func TestInterleavingsAloneCanHoldOrBeViolated(t *testing.T) {
	search := props.Search{Schedules: 60, Without: chaos.AllFaults.Slice()}
	add := func(ctx context.Context, db *sql.DB, _ model.Message) error {
		_, err := db.ExecContext(ctx, `UPDATE tally SET n = n + 1`)
		return err
	}
	readThenWrite := func(ctx context.Context, db *sql.DB, _ model.Message) error {
		var n int
		if err := db.QueryRowContext(ctx, `SELECT n FROM tally`).Scan(&n); err != nil {
			return err
		}
		_, err := db.ExecContext(ctx, `UPDATE tally SET n = $1`, n+1)
		return err
	}
	if r := props.CheckService(t, twoMessages(search, add)); r.Verdict != model.Held || len(r.Faults) > 0 || !strings.Contains(r.String(), "interleavings alone") {
		t.Errorf("one statement gave:\n%s", r)
	}
	if r := props.CheckService(t, twoMessages(search, readThenWrite)); r.Verdict != model.Violated || !strings.Contains(r.Schedule, "pause at") {
		t.Errorf("a read and then a write gave:\n%s", r)
	}
}

func TestAScriptThatDoesNotFitSaysWhatWould(t *testing.T) {
	r := props.CheckService(t, twoMessages(props.Search{Script: "ack-lost at warehouse/1 ack 1"}, markSeen))
	if r.Verdict != model.Inconclusive || !regexp.MustCompile(`\n +counter/1: .*sql 1.*ack 1`).MatchString(r.String()) {
		t.Errorf("got:\n%s", r)
	}
}

func TestDeclarationsFollowTheReasonOrTheStory(t *testing.T) {
	const advice = "  Add to the Service, if it is true:\n    A: 1,\n    B: {\n    },\n"
	declare := []string{"A: 1,", "B: {\n},"}
	for want, r := range map[string]props.Report{
		"inconclusive: why\n" + advice: {Result: model.Result{Reason: "why"}, Declare: declare},
		"the story\n" + advice:         {Story: "the story", Declare: declare},
	} {
		if r.String() != want {
			t.Errorf("got %q, want %q", r, want)
		}
	}
}
