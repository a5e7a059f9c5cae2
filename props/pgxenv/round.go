package pgxenv

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
)

// A message of PostgreSQL's protocol starts with its type, and then a length
// that counts itself but not the type.
const headerSize = 5

func sizeOf(header []byte) int { return 1 + int(binary.BigEndian.Uint32(header[1:])) }

var (
	copiesIn = regexp.MustCompile(`(?is)^\s*COPY\b.*\bFROM STDIN\b`)
	onlyPing = regexp.MustCompile(`^\s*(--[^\n]*|;)?\s*$`)

	errInAnswer = errors.New("the server refused it")
)

// roundLength returns the length of the requests that the server would answer
// with one ReadyForQuery, or 0 if they are not all there yet.
func roundLength(requests []byte) int {
	for at := 0; at+headerSize <= len(requests) && at+sizeOf(requests[at:]) <= len(requests); {
		kind, body := requests[at], requests[at+headerSize:at+sizeOf(requests[at:])]
		at += headerSize + len(body)
		// Sync, CopyDone, CopyFail, Terminate, and a query that needs no data.
		if kind == 'S' || kind == 'c' || kind == 'f' || kind == 'X' || kind == 'Q' && !copiesIn.Match(body) {
			return at
		}
	}
	return 0
}

// A round is what goes to the real server in one piece.
type round struct {
	requests []byte
	texts    []string // the statements that it runs
	// added says of each Parse whether the client is not to see its answer.
	added []bool
}

// translate prepares every statement afresh and without a name, since the real
// connection serves one link after another and must keep nothing of any.
func (l *link) translate(requests []byte) (r round, err error) {
	send := func(m pgproto3.FrontendMessage) {
		if err == nil {
			r.requests, err = m.Encode(r.requests)
		}
	}
	adapt := func(text string) string {
		st, bad := l.session.Statement(text)
		if err = errors.Join(err, bad); bad != nil {
			return text
		}
		return st.SQL
	}
	parse := func(name string, added bool) {
		p := l.prepared[name]
		send(&pgproto3.Parse{Query: adapt(p.Query), ParameterOIDs: p.ParameterOIDs})
		r.added = append(r.added, added)
	}
	backend := pgproto3.NewBackend(bytes.NewReader(requests), nil)
	for left := requests; len(left) > 0 && err == nil; left = left[sizeOf(left):] {
		var m pgproto3.FrontendMessage
		if m, err = backend.Receive(); err != nil {
			break
		}
		switch m := m.(type) {
		case *pgproto3.Terminate:
			return r, io.EOF
		case *pgproto3.Parse:
			l.prepared[m.Name] = *m
			parse(m.Name, false)
			continue
		case *pgproto3.Query:
			if !onlyPing.MatchString(m.String) {
				r.texts = append(r.texts, m.String)
			}
			m.String = adapt(m.String)
		case *pgproto3.Bind:
			parse(m.PreparedStatement, true)
			r.texts, m.PreparedStatement = append(r.texts, l.prepared[m.PreparedStatement].Query), ""
		case *pgproto3.Describe:
			if m.ObjectType == 'S' {
				parse(m.Name, true)
				m.Name = ""
			}
		case *pgproto3.Close:
			if m.ObjectType == 'S' {
				m.Name = ""
			}
		}
		send(m)
	}
	return r, err
}

// exchange sends the round over the real connection, and returns the answer.
func (r round) exchange(conn *sql.Conn) (answer []byte, reply sqlseam.Reply) {
	err := conn.Raw(func(driverConn any) error {
		own, ok := driverConn.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf(`the database's driver is %T, and pgxenv needs "pgx"`, driverConn)
		}
		server := own.Conn().PgConn()
		if err := server.SyncConn(context.Background()); err != nil {
			return err
		}
		// The server may answer a long round before it has read all of it.
		written := make(chan error, 1)
		go func() {
			_, err := server.Conn().Write(r.requests)
			written <- err
		}()
		var err error
		answer, reply, err = r.read(bufio.NewReader(server.Conn()))
		return errors.Join(err, <-written)
	})
	if err != nil {
		return nil, sqlseam.Reply{Err: err}
	}
	return answer, reply
}

func (r round) read(from io.Reader) (answer []byte, reply sqlseam.Reply, err error) {
	parsed := 0
	for {
		message := make([]byte, headerSize)
		if _, err := io.ReadFull(from, message); err != nil {
			return nil, reply, err
		}
		message = append(message, make([]byte, sizeOf(message)-headerSize)...)
		if _, err := io.ReadFull(from, message[headerSize:]); err != nil {
			return nil, reply, err
		}
		switch message[0] {
		case '1': // ParseComplete
			if parsed++; r.added[parsed-1] {
				continue
			}
		case 'D': // DataRow
			reply.Answer = append(reply.Answer, message[headerSize:]...)
		case 'C': // CommandComplete
			tag := pgconn.NewCommandTag(string(bytes.TrimRight(message[headerSize:], "\x00")))
			reply.Rows += tag.RowsAffected()
			// So the server answers the COMMIT of a transaction that has failed.
			if tag.String() == "ROLLBACK" && len(r.texts) == 1 && commits.MatchString(r.texts[0]) {
				reply.Err = errInAnswer
			}
		case 'E': // ErrorResponse
			var e pgproto3.ErrorResponse
			if err := e.Decode(message[headerSize:]); err != nil {
				return nil, reply, err
			}
			reply.Err = fmt.Errorf("%w: %s", errInAnswer, e.Message)
		case 'Z': // ReadyForQuery
			return append(answer, message...), reply, nil
		}
		answer = append(answer, message...)
	}
}

// firstHalf returns an answer up to the middle of its rows.
func firstHalf(answer []byte) []byte {
	var rows []int
	for at := 0; at < len(answer); at += sizeOf(answer[at:]) {
		if answer[at] == 'D' {
			rows = append(rows, at)
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return answer[:rows[len(rows)/2]]
}

var commits = regexp.MustCompile(`(?i)^\s*(COMMIT|END)\b`)
