package outbox_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
)

type discard struct{}

func (discard) Publish(context.Context, ...model.Message) error { return nil }

func load(n int) []model.Message {
	msgs, payload := make([]model.Message, n), make([]byte, 256)
	for i := range msgs {
		msgs[i] = model.Message{ID: fmt.Sprint("evt-", i), Topic: "orders", Key: fmt.Sprint(i % 1024), Payload: payload}
	}
	return msgs
}

// bareRelay is the least SQL that empties the table: no claim, no retries, and
// a delete by range, which would lose a late commit.
func bareRelay(f fixture, batch int) {
	read, err := f.db.Prepare(`SELECT seq, id, topic, key, payload FROM ackward_outbox WHERE seq > $1 ORDER BY seq LIMIT $2`)
	must(f.t, err)
	defer read.Close()
	for last := int64(0); ; {
		first := last
		rows, err := read.Query(last, batch)
		must(f.t, err)
		var msgs []model.Message
		for m := (model.Message{}); rows.Next(); msgs = append(msgs, m) {
			if err := rows.Scan(&last, &m.ID, &m.Topic, &m.Key, &m.Payload); err != nil {
				f.t.Fatal(err)
			}
		}
		if must(f.t, rows.Err()); len(msgs) == 0 {
			return
		}
		must(f.t, discard{}.Publish(f.t.Context(), msgs...))
		sqltest.Exec(f.t, f.db, `DELETE FROM ackward_outbox WHERE seq > $1 AND seq <= $2`, first, last)
	}
}

// BenchmarkRelay drains a backlog into a broker that takes no time, which
// flatters the relay that publishes one row at a time.
func BenchmarkRelay(b *testing.B) {
	flush := func(f fixture) { _, err := f.Flush(f.t.Context(), discard{}); must(f.t, err) }
	for _, driver := range sqltest.Drivers {
		for _, relay := range []struct {
			name    string
			backlog int
			drain   func(fixture)
		}{
			{"outbox", 10_000, flush},
			{"outbox", 100_000, flush},
			{"bare-batches", 10_000, func(f fixture) { bareRelay(f, 1000) }},
			{"row-at-a-time", 1000, func(f fixture) { bareRelay(f, 1) }},
		} {
			b.Run(fmt.Sprintf("%s/%s/%d", driver, relay.name, relay.backlog), func(b *testing.B) {
				f, msgs := setUp(b, sqltest.Open(b, driver), driver, outbox.Options{}), load(relay.backlog)
				for b.Loop() {
					b.StopTimer()
					must(b, f.begin(msgs...).Commit())
					b.StartTimer()
					relay.drain(f)
				}
				f.pending(0)
				b.ReportMetric(float64(b.N*len(msgs))/b.Elapsed().Seconds(), "msgs/s")
			})
		}
	}
}
