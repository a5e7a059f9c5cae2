package props_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"
	"uuid"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A codec stores a count together with something generated.
type codec struct {
	pack   func(n int) []byte
	unpack func([]byte) (n int)
}

func compressed[W io.WriteCloser, R io.Reader](writer func(io.Writer) W, reader func(io.Reader) (R, error)) codec {
	return codec{func(n int) []byte {
		var b bytes.Buffer
		w := writer(&b)
		fmt.Fprintf(w, `{"n":%d,"at":%d}`, n, time.Now().UnixNano())
		w.Close()
		return b.Bytes()
	}, func(v []byte) (n int) {
		r, _ := reader(bytes.NewReader(v))
		_, _ = fmt.Fscanf(r, `{"n":%d`, &n)
		return n
	}}
}

func (c codec) inBase64() codec {
	return codec{func(n int) []byte { return base64.StdEncoding.AppendEncode(nil, c.pack(n)) }, func(v []byte) int {
		v, _ = base64.StdEncoding.AppendDecode(nil, v)
		return c.unpack(v)
	}}
}

// protoNumber leaves a zero out, as proto3 does.
func protoNumber(b []byte, field protowire.Number, n int) []byte {
	if n == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
}

func protoBytes(b []byte, field protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), v)
}

// protobuf holds a google.protobuf.Timestamp, and what more returns.
func protobuf(more func() []byte) codec {
	return codec{func(n int) []byte {
		stamp := protoNumber(protoNumber(nil, 1, int(time.Now().Unix())), 2, time.Now().Nanosecond())
		return protoBytes(protoBytes(protoNumber(nil, 1, n), 2, stamp), 3, more())
	}, func(v []byte) int {
		n, _ := protowire.ConsumeVarint(v[1:])
		return int(n)
	}}
}

type tally struct {
	N  int
	At time.Time
}

var gobbed = codec{func(n int) []byte {
	var b bytes.Buffer
	_ = gob.NewEncoder(&b).Encode(tally{n, time.Now()})
	return b.Bytes()
}, func(v []byte) int {
	var t tally
	_ = gob.NewDecoder(bytes.NewReader(v)).Decode(&t)
	return t.N
}}

// tallying counts messages in a packed value. It has no inbox if it is broken.
func tallying(c codec, broken bool) props.Service {
	s := briefly(withNotes(nil))
	s.Start = subscribing(func(env *props.Env) model.Handler {
		h := once(env.DB, func(ctx context.Context, tx *sql.Tx, _ model.Message) error {
			var v []byte
			n, err := 1, tx.QueryRowContext(ctx, `SELECT v FROM notes`).Scan(&v)
			if err == nil {
				n += c.unpack(v)
			} else if !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			_, err = tx.ExecContext(ctx, `INSERT OR REPLACE INTO notes VALUES (1, $1)`, c.pack(n))
			return err
		})
		return func(ctx context.Context, m model.Message) error {
			if broken {
				m.ID = rand.Text()
			}
			return h(ctx, m)
		}
	})
	return s
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func TestACountInAPackedValueIsCompared(t *testing.T) {
	sqltest.SkipUnderRace(t)
	gzipped, plain := compressed(gzip.NewWriter, gzip.NewReader), protobuf(func() []byte { return []byte("mug") })
	for name, c := range map[string]struct {
		codec
		text string
	}{
		"gzip":                 {gzipped, "v.n = 2, but 1"},
		"gzip in base64":       {gzipped.inBase64(), "v.n = 2, but 1"},
		"zlib":                 {compressed(zlib.NewWriter, zlib.NewReader), "v.n = 2, but 1"},
		"protobuf":             {plain, "v.1 = 2, but 1"},
		"protobuf in base64":   {plain.inBase64(), "v.1 = 2, but 1"},
		"protobuf with a UUID": {protobuf(func() []byte { return []byte(uuid.New().String()) }), "v.1 = 2, but 1"},
		"protobuf with bytes":  {protobuf(func() []byte { return randomBytes(16) }), "v.1 = 2, but 1"},
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.DuplicateEffect, c.text, func(broken bool) props.Service { return tallying(c.codec, broken) })
		})
	}
}

func TestACountShowsBesideATimeInBytes(t *testing.T) {
	sqltest.SkipUnderRace(t)
	// beside packs the count into a byte, and the time after it.
	beside := func(stamp func([]byte, time.Time) []byte) codec {
		return codec{func(n int) []byte { return stamp([]byte{byte(n)}, time.Now()) }, func(v []byte) int { return int(v[0]) }}
	}
	for name, c := range map[string]codec{
		"gob":     gobbed,
		"seconds": beside(func(b []byte, at time.Time) []byte { return binary.BigEndian.AppendUint32(b, uint32(at.Unix())) }),
		"a byte like a space": beside(func(b []byte, at time.Time) []byte {
			return binary.BigEndian.AppendUint64(b, uint64(at.UnixMilli())|' '<<48)
		}),
		"as long as a UUID": beside(func(b []byte, at time.Time) []byte { b, _ = at.UTC().AppendBinary(b); return b }),
	} {
		t.Run(name, func(t *testing.T) {
			twins(t, model.DuplicateEffect, `\x02`, func(broken bool) props.Service { return tallying(c, broken) })
		})
	}
}

// sealed stands for encryption: every byte of it is random.
var sealed = codec{func(n int) []byte {
	pad := randomBytes(16)
	return append(pad, pad[0]^byte(n))
}, func(v []byte) int { return int(v[0] ^ v[16]) }}

func TestAnEncryptedCountNeedsADecoder(t *testing.T) {
	sqltest.SkipUnderRace(t)
	undecided(t, tallying(sealed, true), "notes.v is random and cannot be taken apart", `Decode: map[string]props.Decoder{"notes.v"`, `Ignore: []string{"notes.v"}`)
	twins(t, model.DuplicateEffect, "v = 2, but 1", func(broken bool) props.Service {
		s := tallying(sealed, broken)
		s.Decode = map[string]props.Decoder{"notes.v": func(v []byte) (any, error) { return sealed.unpack(v), nil }}
		return s
	})
	s := tallying(sealed, false)
	s.Decode = map[string]props.Decoder{"notes.v": func([]byte) (any, error) { return nil, errors.New("wrong key") }}
	undecided(t, s, `the decoder of "notes.v" fails: wrong key`)
}

func TestARepeatThatCanHideNothingHolds(t *testing.T) {
	sqltest.SkipUnderRace(t)
	for name, c := range map[string]struct {
		look  string
		value func() []byte
	}{
		"it is not read":    {`SELECT id FROM notes`, func() []byte { return gobbed.pack(1) }},
		"it is a mere hash": {`SELECT v FROM notes`, func() []byte { return randomBytes(32) }},
		"it is a nonce":     {`SELECT v FROM notes`, func() []byte { return randomBytes(24) }},
		"it holds a nonce":  {`SELECT v FROM notes`, func() []byte { return protobuf(func() []byte { return randomBytes(24) }).pack(1) }},
		"it is a token":     {`SELECT * FROM notes`, func() []byte { return base64.StdEncoding.AppendEncode(nil, randomBytes(90)) }},
		"it is taken apart": {`SELECT v FROM notes`, func() []byte {
			return protobuf(func() []byte { return []byte(time.Now().Format(time.RFC3339Nano)) }).pack(1)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cleared(t, briefly(withNotes(func(ctx context.Context, env *props.Env) error {
				_, err := env.DB.ExecContext(ctx, c.look)
				return errors.Join(err, note(env, c.value()))
			})))
		})
	}
}

// Without faults both values are made at one moment, and so are equal.
func TestEqualPackedValuesAreOneIDOnlyIfTheyHoldOne(t *testing.T) {
	sqltest.SkipUnderRace(t)
	// It publishes what it has stored, unless it is to make the value anew.
	announcing := func(c codec, anew bool) props.Service {
		return briefly(withNotes(func(ctx context.Context, env *props.Env) error {
			v := c.pack(1)
			_, err := env.DB.ExecContext(ctx, `INSERT OR IGNORE INTO notes VALUES (1, $1)`, v)
			if err == nil && !anew {
				err = env.DB.QueryRowContext(ctx, `SELECT v FROM notes`).Scan(&v)
			}
			if err != nil {
				return err
			}
			return env.Broker.Publish(ctx, model.Message{ID: "noted", Topic: "notes", Payload: v})
		}))
	}
	cleared(t, announcing(gobbed, true))
	cleared(t, announcing(protobuf(func() []byte { return nil }), true))
	twins(t, model.WrongState, "generated ids link other records", func(broken bool) props.Service {
		return announcing(protobuf(func() []byte { return randomBytes(16) }), broken)
	})
}
