package pgxenv

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
)

// A link is the net.Conn of one pgx connection. Write only collects, and Read
// does the work: pgx answers a slow write by starting a reader of its own.
type link struct {
	session  *sqlseam.Session
	prepared map[string]pgproto3.Parse
	started  bool
	// broken is the error that follows the last of replies.
	broken  error
	replies bytes.Buffer
	stirred chan struct{}

	mu       sync.Mutex // guards the rest
	requests []byte
	ctx      context.Context
	deadline time.Time
	closed   bool
}

func newLink(session *sqlseam.Session) *link {
	return &link{session: session, prepared: map[string]pgproto3.Parse{}, stirred: make(chan struct{}, 1), ctx: context.Background()}
}

// change applies f, and wakes a Read that waits.
func (l *link) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	select {
	case l.stirred <- struct{}{}:
	default:
	}
}

func (l *link) Write(b []byte) (int, error) {
	l.change(func() { l.requests = append(l.requests, b...) })
	return len(b), nil
}

func (l *link) Close() error {
	l.change(func() { l.closed = true })
	return l.session.Close()
}

// SetReadDeadline is how pgx interrupts a read, so any deadline counts as past.
func (l *link) SetReadDeadline(t time.Time) error {
	l.change(func() { l.deadline = t })
	return nil
}

func (l *link) SetDeadline(t time.Time) error    { return l.SetReadDeadline(t) }
func (l *link) SetWriteDeadline(time.Time) error { return nil }
func (l *link) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (l *link) RemoteAddr() net.Addr             { return &net.TCPAddr{} }

func (l *link) Read(b []byte) (int, error) {
	for l.replies.Len() == 0 {
		l.mu.Lock()
		var round []byte
		if !l.started {
			round, l.requests = l.requests, nil
		} else if n := roundLength(l.requests); n > 0 {
			round, l.requests = l.requests[:n:n], l.requests[n:]
		}
		ctx, closed, interrupted := l.ctx, l.closed, !l.deadline.IsZero()
		l.mu.Unlock()
		switch {
		case closed:
			return 0, net.ErrClosed
		case l.broken != nil:
			return 0, errors.Join(l.broken, l.Close())
		case round != nil && !l.started:
			l.greet()
		case round != nil:
			if err := l.serve(ctx, round); err != nil {
				return 0, errors.Join(err, l.Close())
			}
		case interrupted:
			return 0, os.ErrDeadlineExceeded
		default:
			<-l.stirred
		}
	}
	return l.replies.Read(b)
}

func (l *link) reply(msgs ...pgproto3.BackendMessage) {
	for _, m := range msgs {
		encoded, _ := m.Encode(nil) // only a message of a gigabyte fails
		l.replies.Write(encoded)
	}
}

// greet sends no key for cancelling, so pgx never dials to do that.
func (l *link) greet() {
	l.started = true
	l.reply(&pgproto3.AuthenticationOk{},
		&pgproto3.ParameterStatus{Name: "client_encoding", Value: "UTF8"},
		&pgproto3.ParameterStatus{Name: "standard_conforming_strings", Value: "on"},
		&pgproto3.ReadyForQuery{TxStatus: 'I'})
}

// serve answers one round of requests. An error breaks the connection.
func (l *link) serve(ctx context.Context, requests []byte) error {
	r, err := l.translate(requests)
	if err != nil {
		return err
	}
	var answer []byte
	exchange := func(conn *sql.Conn) (reply sqlseam.Reply) {
		answer, reply = r.exchange(conn)
		return reply
	}
	if len(r.texts) == 0 {
		err = l.session.Aside(exchange)
	} else if st, bad := l.session.Statement(strings.Join(r.texts, ";\n")); bad != nil {
		return bad
	} else {
		err = l.session.Do(ctx, st, exchange)
	}
	status := &pgproto3.ReadyForQuery{TxStatus: 'I'}
	injected, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case l.session.Cut():
		l.replies.Write(firstHalf(answer))
		l.broken = err
	case answer != nil && (err == nil || errors.Is(err, errInAnswer)):
		l.replies.Write(answer)
	case err == nil:
		l.reply(&pgproto3.CommandComplete{CommandTag: []byte("ROLLBACK")}, status)
	case fromServer:
		if l.session.InTransaction() {
			status.TxStatus = 'E'
		}
		l.reply(&pgproto3.ErrorResponse{Severity: injected.Severity, Code: injected.Code, Message: injected.Message}, status)
	default:
		return err
	}
	return nil
}
