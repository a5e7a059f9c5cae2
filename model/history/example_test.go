package history_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

func ExampleRecorder() {
	ctx := context.Background()
	var file bytes.Buffer

	rec := history.NewRecorder(&file)
	b := rec.Wrap(broker.New(broker.Options{}), "shop", model.Terms{})
	defer b.Close()
	handle := func(m model.Message) {
		// Commit the work, then say so.
		rec.Record(model.Event{Op: model.OpEffect, ID: m.ID, Sub: "warehouse"})
	}

	c, err := b.Subscribe(ctx, "orders", "warehouse")
	if err != nil {
		log.Fatal(err)
	}
	if err := b.Publish(ctx, model.Message{ID: "evt-1001", Topic: "orders"}); err != nil {
		log.Fatal(err)
	}
	into := make([]model.Delivery, 1)
	if _, err := c.Receive(ctx, into); err != nil {
		log.Fatal(err)
	}
	handle(into[0].Message)
	if err := c.Ack(ctx, into...); err != nil {
		log.Fatal(err)
	}
	if err := rec.Drained(ctx); err != nil {
		log.Fatal(err)
	}

	report, err := history.Check(ctx, 0, history.Source{Name: "run.jsonl", Reader: &file})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict, report.Events)
	// Output: held 7
}

func ExampleCheck() {
	file := strings.NewReader(`{"op":"subscribe","sub":"warehouse","topic":"orders"}
{"op":"publish","id":1002,"topic":"orders"}
{"op":"confirm","id":1002}
{"op":"drained"}`)
	report, err := history.Check(context.Background(), 0, history.Source{Name: "run.jsonl", Reader: file})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Violations[0].Kind, report.Proofs()[0])
	// Output: lost [run.jsonl:1 run.jsonl:2 run.jsonl:3 run.jsonl:4]
}
