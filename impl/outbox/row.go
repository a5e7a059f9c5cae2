package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"

	"github.com/ackward-dev/ackward/model"
)

// A row is a stored message.
type row struct {
	model.Message
	seq           int64
	attempts      int // that have failed
	lane, retryAt sql.NullInt64
	lastError     sql.NullString
}

// read returns the rows that a SELECT * finds, and whether it stopped because
// they had maxBytes. The star lets one statement read both versions of the
// table, so a relay that is running sees headers from the moment of the upgrade.
func (o *Outbox) read(ctx context.Context, maxBytes int, query string, args ...any) (rows []row, full bool, err error) {
	found, err := o.db.QueryContext(ctx, query, args...)
	// After the upgrade, what a connection has cached about the result fails once.
	const resultTypeChanged, protocolViolation = "0A000", "08P01"
	if state := sqlState(err); state == resultTypeChanged || state == protocolViolation {
		found, err = o.db.QueryContext(ctx, query, args...)
	}
	if err != nil {
		return nil, false, err
	}
	defer found.Close()
	columns, err := found.Columns()
	if err != nil {
		return nil, false, err
	}
	var r row
	var headers sql.NullString
	known := map[string]any{
		"seq": &r.seq, "id": &r.ID, "topic": &r.Topic, "key": &r.Key, "payload": &r.Payload, "headers": &headers,
		"lane": &r.lane, "attempts": &r.attempts, "retry_at": &r.retryAt, "last_error": &r.lastError,
	}
	into := make([]any, len(columns))
	for i, name := range columns {
		if into[i] = known[name]; into[i] == nil {
			into[i] = new(any) // a column that the user has added
		}
	}
	size := 0
	for size < maxBytes && found.Next() {
		if err := found.Scan(into...); err != nil {
			return nil, false, err
		}
		if r.Headers, err = decodeHeaders(headers.String); err != nil {
			return nil, false, fmt.Errorf("the headers of %q: %w", r.ID, err)
		}
		r.attempts = max(r.attempts, 0)
		rows, size = append(rows, r), size+len(r.Payload)+len(headers.String)
	}
	return rows, size >= maxBytes, found.Err()
}

func encodeHeaders(headers map[string]string) sql.NullString {
	query := make(url.Values, len(headers))
	for name, value := range headers {
		query.Set(name, value)
	}
	return sql.NullString{String: query.Encode(), Valid: len(headers) > 0}
}

func decodeHeaders(text string) (map[string]string, error) {
	if text == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(text)
	headers := make(map[string]string, len(query))
	for name := range query {
		headers[name] = query.Get(name)
	}
	return headers, err
}
