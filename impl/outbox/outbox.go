package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/schema"
	"github.com/ackward-dev/ackward/model"
)

// Options tune the relay. A field that is zero or less takes its default.
type Options struct {
	// Batch is the most messages in one publish. The default is 1,000, and the
	// most is 100,000.
	Batch int
	// Poll is the longest that an idle relay waits before it looks for messages
	// that other processes added. The default is 1 s.
	Poll time.Duration
	// Lease is how long a relay that died or froze keeps the others waiting.
	// One publish may take half of it. The default is 10 s.
	Lease time.Duration
	// Logger gets the errors that [Outbox.Relay] outlives. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// An Outbox is the table of messages that wait to be published. It is safe for
// concurrent use, and any number of processes may share its database.
type Outbox struct {
	db      *sql.DB
	sql     dialectSQL
	options Options
	added   chan struct{}
	// window is how many messages the next publish may carry.
	window atomic.Int64
}

// New returns the outbox in db. It does not touch the database.
func New(db *sql.DB, dialect Dialect, options Options) *Outbox {
	options.Batch = min(cmp.Or(max(options.Batch, 0), 1000), 100_000)
	options.Poll = cmp.Or(max(options.Poll, 0), time.Second)
	options.Lease = cmp.Or(max(options.Lease, 0), 10*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	o := &Outbox{db: db, sql: dialect.sql(), options: options, added: make(chan struct{}, 1)}
	o.window.Store(int64(options.Batch))
	return o
}

// Migrate creates the tables unless they exist, and fails if they have a
// version that this package does not know. Call it at every start.
func (o *Outbox) Migrate(ctx context.Context) error { return o.sql.schema.Migrate(ctx, o.db) }

// Add stores msgs in tx, to be published once it commits. After an error, roll
// tx back. Id, topic and key must be UTF-8 without NUL.
//
// On PostgreSQL, Add locks each key until tx ends, so that a key's messages are
// numbered in the order of their commits. As with row locks, transactions that
// take the same keys in different calls and orders can deadlock, and one of
// them then fails. A server with default settings has room for some 10,000
// such locks, and fails an Add that needs more.
func (o *Outbox) Add(ctx context.Context, tx *sql.Tx, msgs ...model.Message) error {
	const columns, rowsPerInsert = 5, 32
	var lanes []int64
	args := make([]any, 0, columns*len(msgs))
	for _, m := range msgs {
		if err := validate(m); err != nil {
			return fmt.Errorf("outbox: add %q: %w", m.ID, err)
		}
		var lane any
		if m.Key != "" {
			lanes = append(lanes, laneOf(m))
			lane = lanes[len(lanes)-1]
		}
		args = append(args, m.ID, m.Topic, m.Key, m.Payload, lane)
	}
	if o.sql.lockLanes != "" && len(lanes) > 0 {
		slices.Sort(lanes)
		lanes = slices.Compact(lanes)
		if _, err := tx.ExecContext(ctx, o.sql.lockLanes, o.sql.list(lanes)); err != nil {
			return fmt.Errorf("outbox: take a lock on each of %d keys: %w", len(lanes), err)
		}
	}
	for args := range slices.Chunk(args, columns*rowsPerInsert) {
		var values []string
		for n := 1; n < len(args); n += columns {
			values = append(values, fmt.Sprintf("($%d, $%d, $%d, $%d, $%d)", n, n+1, n+2, n+3, n+4))
		}
		insert := `INSERT INTO ackward_outbox (id, topic, key, payload, lane) VALUES ` + strings.Join(values, ", ")
		if _, err := tx.ExecContext(ctx, insert, args...); err != nil {
			return fmt.Errorf("outbox: add: %w", err)
		}
	}
	select {
	case o.added <- struct{}{}:
	default:
	}
	return nil
}

func validate(m model.Message) error {
	switch {
	case m.ID == "":
		return errors.New("the id is empty")
	case m.Topic == "":
		return errors.New("the topic is empty")
	case !schema.IsText(m.ID) || !schema.IsText(m.Topic) || !schema.IsText(m.Key):
		return errors.New("id, topic and key must be UTF-8 without NUL")
	}
	return nil
}

// laneOf stands for m's topic and key in locks and indexes, whatever their
// length. Two keys that shared a lane would only wait for each other.
func laneOf(m model.Message) int64 {
	sum := sha256.Sum256([]byte(m.Topic + "\x00" + m.Key))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
