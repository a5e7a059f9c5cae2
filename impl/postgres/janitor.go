package postgres

import "time"

// vacuumAfter is the number of settlements after which the table of turns is
// vacuumed. Every claim steps over its dead rows, and autovacuum comes only
// once a minute.
const vacuumAfter = 4096

func (d *driver) settled() {
	if d.settlements.Add(1)%vacuumAfter == 0 {
		d.littered.Ring()
	}
}

// tidy runs until the driver is closed. What fails waits for the next round.
func (d *driver) tidy(dedupWindow time.Duration) {
	forget := time.After(0)
	for {
		select {
		case <-forget:
			// The table holds little more than one window, so a scan costs less than an index.
			_, _ = d.pool.Exec(d.life, d.sql("DELETE FROM {schema}.seen WHERE at < now() - $1::interval"), dedupWindow)
			forget = time.After(max(dedupWindow/4, time.Second))
		case <-d.littered:
			_, _ = d.pool.Exec(d.life, d.sql("VACUUM (SKIP_LOCKED, TRUNCATE off) {schema}.turns, {schema}.queued, {schema}.cursors, {schema}.syncs"))
		case <-d.life.Done():
			return
		}
	}
}
