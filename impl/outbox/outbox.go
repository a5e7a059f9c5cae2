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
	// patience is how many publishes may fail in a row before a turn ends.
	patience atomic.Int64
}

// New returns the outbox in db. It does not touch the database.
func New(db *sql.DB, dialect Dialect, options Options) *Outbox {
	options.Batch = min(cmp.Or(max(options.Batch, 0), 1000), 100_000)
	options.Poll = cmp.Or(max(options.Poll, 0), time.Second)
	options.Lease = cmp.Or(max(options.Lease, 0), 10*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	o := &Outbox{db: db, sql: dialect.sql(), options: options, added: make(chan struct{}, 1)}
	o.window.Store(int64(options.Batch))
	o.patience.Store(leastPatience)
	return o
}

// Migrate creates the tables unless they exist, upgrades those of version 1, and
// fails if they have a version that this package does not know. Call it at every
// start.
//
// If the role has no right to upgrade, it logs that and leaves the tables at
// version 1, on which everything works but headers and delays.
func (o *Outbox) Migrate(ctx context.Context) error {
	const insufficientPrivilege = "42501"
	err := o.sql.schema.Migrate(ctx, o.db)
	if sqlState(err) == insufficientPrivilege && errors.Is(err, schema.ErrNotUpgraded) {
		o.options.Logger.WarnContext(ctx, upgradeStep, "error", err)
		return nil
	}
	return err
}

// sqlState returns the code of a PostgreSQL server's error, or else "".
func sqlState(err error) string {
	var cause interface{ SQLState() string }
	if errors.As(err, &cause) {
		return cause.SQLState()
	}
	return ""
}

const upgradeStep = "headers and delays need version 2 of the outbox's tables: call Outbox.Migrate as their owner, or give Dialect.Upgrade to your migration tool"

// Add stores msgs in tx, to be published once it commits. After an error, roll
// tx back. Id, topic and key must be UTF-8 without NUL, and headers must pass
// [model.CheckHeaders].
//
// On PostgreSQL, Add locks each key until tx ends, so that a key's messages are
// numbered in the order of their commits. As with row locks, transactions that
// take the same keys in different calls and orders can deadlock, and one of
// them then fails. A server with default settings has room for some 10,000
// such locks, and fails an Add that needs more.
func (o *Outbox) Add(ctx context.Context, tx *sql.Tx, msgs ...model.Message) error {
	return o.AddAfter(ctx, tx, 0, msgs...)
}

// AddAfter is like [Outbox.Add] for messages that the outbox holds until delay
// has passed since the call, so it works with any broker. They are due by the
// clock of the relay's machine, and go out within [Options.Poll] of that.
//
// As with a [model.Delayer], a delayed message has no place in the order of its
// key, a delay of zero or less is a plain Add, and one above [model.MaxDelay] is
// refused.
func (o *Outbox) AddAfter(ctx context.Context, tx *sql.Tx, delay time.Duration, msgs ...model.Message) error {
	if delay > model.MaxDelay {
		return fmt.Errorf("outbox: add: %w: the delay is %v, and the limit is %v", model.ErrRefused, delay, model.MaxDelay)
	}
	// A plain message names only the columns of version 1.
	columns := []string{"id", "topic", "key", "payload", "lane"}
	plain := delay <= 0 && !slices.ContainsFunc(msgs, func(m model.Message) bool { return len(m.Headers) > 0 })
	if !plain {
		columns = append(columns, "headers", "attempts", "retry_at")
	}
	var attempts int
	var due any
	if delay > 0 {
		attempts, due = -1, time.Now().Add(delay).UnixNano()
	}
	var lanes []int64
	args := make([]any, 0, len(columns)*len(msgs))
	for _, m := range msgs {
		if err := validate(m); err != nil {
			return fmt.Errorf("outbox: add %q: %w", m.ID, err)
		}
		var lane any
		if m.Key != "" && delay <= 0 {
			lanes = append(lanes, laneOf(m))
			lane = lanes[len(lanes)-1]
		}
		if args = append(args, m.ID, m.Topic, m.Key, m.Payload, lane); !plain {
			args = append(args, encodeHeaders(m.Headers), attempts, due)
		}
	}
	if o.sql.lockLanes != "" && len(lanes) > 0 {
		slices.Sort(lanes)
		lanes = slices.Compact(lanes)
		if _, err := tx.ExecContext(ctx, o.sql.lockLanes, o.sql.list(lanes)); err != nil {
			return fmt.Errorf("outbox: take a lock on each of %d keys: %w", len(lanes), err)
		}
	}
	const rowsPerInsert = 32
	for args := range slices.Chunk(args, len(columns)*rowsPerInsert) {
		insert := `INSERT INTO ackward_outbox (` + strings.Join(columns, ", ") + `) ` + values(len(args), len(columns))
		if _, err := tx.ExecContext(ctx, insert, args...); err != nil {
			// Both databases name a missing column. Asking for the version instead
			// would take a second connection, since PostgreSQL has failed tx.
			if !plain && strings.Contains(err.Error(), "headers") {
				return fmt.Errorf("outbox: add: %s: %w", upgradeStep, err)
			}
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
	return model.CheckHeaders(m.Headers)
}

// laneOf stands for m's topic and key in locks and indexes, whatever their
// length. Two keys that shared a lane would only wait for each other.
func laneOf(m model.Message) int64 {
	sum := sha256.Sum256([]byte(m.Topic + "\x00" + m.Key))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
