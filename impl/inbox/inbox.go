package inbox

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/schema"
	"github.com/ackward-dev/ackward/model"
)

// handled_at is in Unix nanoseconds.
var tables = schema.Schema{Name: "inbox", Version: 1, Statements: []string{
	`CREATE TABLE IF NOT EXISTS ackward_inbox (
	subscription TEXT NOT NULL,
	id           TEXT NOT NULL,
	handled_at   BIGINT NOT NULL,
	PRIMARY KEY (subscription, id)
)`,
	`CREATE INDEX IF NOT EXISTS ackward_inbox_age ON ackward_inbox (subscription, handled_at)`,
}}

// Schema returns the script that [Inbox.Migrate] runs, for a migration tool. It
// is the same for both databases.
func Schema() string { return tables.String() }

// Options configure an [Inbox]. The zero value is safe.
type Options struct {
	// Retention is how long an id is remembered at least. A message that comes
	// again after that is applied again, so it must outlast the broker's own
	// retention, dead letters and replays included. Zero or less means for ever.
	Retention time.Duration
}

// An Inbox is the table of ids that have been handled. It is safe for
// concurrent use, and any number of processes may share its database.
type Inbox struct {
	db        *sql.DB
	retention time.Duration
}

// New returns the inbox in db. It does not touch the database.
func New(db *sql.DB, options Options) *Inbox { return &Inbox{db: db, retention: options.Retention} }

// Migrate creates the table unless it exists, and fails if it has a version
// that this package does not know. Call it at every start.
func (in *Inbox) Migrate(ctx context.Context) error { return tables.Migrate(ctx, in.db) }

// A TxHandler applies a message in tx, which it neither commits nor rolls back.
type TxHandler func(ctx context.Context, tx *sql.Tx, m model.Message) error

// Handler returns a handler that skips the messages that subscription has
// applied, and runs apply on the others. It commits if apply returns nil. After
// an error or a panic nothing is left, and the next delivery starts afresh.
//
// With a retention, it also deletes the subscription's expired ids as it goes.
func (in *Inbox) Handler(subscription string, apply TxHandler) model.Handler {
	var deliveries atomic.Uint64
	return func(ctx context.Context, m model.Message) error {
		if err := in.once(ctx, subscription, m, apply); err != nil {
			return err
		}
		if in.retention > 0 && deliveries.Add(1)%(pruneRows/4) == 1 {
			// The message is applied and must be acked. Ids that stay are
			// harmless, and the next round takes them.
			_, _ = in.pruneSome(ctx, subscription)
		}
		return nil
	}
}

func (in *Inbox) once(ctx context.Context, subscription string, m model.Message, apply TxHandler) error {
	tx, err := in.db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("inbox: begin %q: %w", m.ID, err)
	}
	defer func() { _ = tx.Rollback() }()
	if first, err := Record(ctx, tx, subscription, m.ID); err != nil || !first {
		return err
	}
	if err := apply(ctx, tx, m); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("inbox: commit %q: %w", m.ID, err)
	}
	return nil
}

// Record notes in tx that subscription handles the message with this id, and
// reports whether it is the first to do so. If not, skip the work. While
// another transaction has recorded the id and is still open, Record waits to
// see whether it commits.
func Record(ctx context.Context, tx *sql.Tx, subscription, id string) (first bool, err error) {
	if subscription == "" || id == "" {
		return false, errors.New("inbox: record: the subscription or the message's id is empty")
	}
	var added int64
	result, err := tx.ExecContext(ctx,
		`INSERT INTO ackward_inbox (subscription, id, handled_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		storable(subscription), storable(id), time.Now().UnixNano())
	if err == nil {
		added, err = result.RowsAffected()
	}
	if err != nil {
		return false, fmt.Errorf("inbox: record %q: %w", id, err)
	}
	return added > 0, nil
}

// storable replaces a name that a TEXT column or its index would refuse with a
// hash. The publisher chooses the id, and no choice may make its message fail.
func storable(name string) string {
	const hashed, longest = "sha256:", 512
	if len(name) <= longest && schema.IsText(name) && !strings.HasPrefix(name, hashed) {
		return name
	}
	return fmt.Sprintf("%s%x", hashed, sha256.Sum256([]byte(name)))
}

// pruneRows bounds one delete, and so how long it keeps writers waiting.
const pruneRows = 1024

// Prune deletes the subscription's expired ids and returns their number. It is
// for code that calls [Record], or a subscription that has gone quiet.
func (in *Inbox) Prune(ctx context.Context, subscription string) (int, error) {
	total := 0
	for more := in.retention > 0; more; {
		n, err := in.pruneSome(ctx, subscription)
		if err != nil {
			return total, fmt.Errorf("inbox: prune %q: %w", subscription, err)
		}
		total, more = total+int(n), n == pruneRows
	}
	return total, nil
}

func (in *Inbox) pruneSome(ctx context.Context, subscription string) (int64, error) {
	result, err := in.db.ExecContext(ctx, `DELETE FROM ackward_inbox WHERE subscription = $1 AND id IN
		(SELECT id FROM ackward_inbox WHERE subscription = $1 AND handled_at < $2 ORDER BY handled_at LIMIT $3)`,
		storable(subscription), time.Now().Add(-in.retention).UnixNano(), pruneRows)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
