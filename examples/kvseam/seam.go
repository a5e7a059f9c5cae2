// Package kvseam is a whole seam, written outside ackward's module. It makes
// each call of a [kv.Client] a step of a service check.
package kvseam

import (
	"context"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"

	"example.com/kvseam/kv"
)

// Seam is an empty store. The records named "votes" are the keys that begin with "votes:".
var Seam = seam.Seam[*kv.Client]{
	Name: "kv",
	Open: func() (seam.Resource[*kv.Client], error) { return &store{}, nil },
}

// ReadOnly is a fault that only this store has.
var ReadOnly = chaos.NewFault("kv-read-only", "the store is read-only", chaos.Refused)

var (
	readFaults  = chaos.SetOf(chaos.CallFailed, chaos.HandlerPanic)
	writeFaults = readFaults.With(chaos.CallReplyLost, ReadOnly)
	errorOf     = map[chaos.Fault]error{chaos.CallFailed: seam.ErrRefused, chaos.CallReplyLost: seam.ErrTimeout, ReadOnly: kv.ErrReadOnly}
)

type store struct {
	mu   sync.Mutex
	data kv.Memory
}

func (s *store) Reset(seam.Run) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = kv.Memory{}
	return nil
}

func (s *store) Connect(gate seam.Gate) *kv.Client { return &kv.Client{Conn: conn{s, gate}} }

func (s *store) Records(name string) (records []seam.Record, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range s.data {
		if strings.HasPrefix(key, name+":") {
			records = append(records, seam.Record{{Name: "key", Value: key}, {Name: "value", Value: value}})
		}
	}
	return records, nil
}

func (s *store) Close() error { return nil }

type conn struct {
	*store
	gate seam.Gate
}

func (c conn) Do(ctx context.Context, cmd kv.Command) (value string, err error) {
	name, _, _ := strings.Cut(cmd.Key, ":") // the rest of a key may be generated
	step := seam.Step{
		Op: chaos.OpCall, Text: cmd.Verb + " " + name, Offer: readFaults,
		Receiver: "kv", Down: chaos.CallFailed, Library: "example.com/kvseam", // the client and this seam
	}
	if cmd.Verb != "GET" {
		step.Offer = writeFaults
	}
	turn, err := c.gate.Enter(ctx, step)
	if err != nil {
		return "", err
	}
	var res seam.Result
	if turn.Fault().Class() != chaos.Refused {
		c.mu.Lock()
		value, res.Err = c.data.Do(ctx, cmd)
		c.mu.Unlock()
		if res.Empty = res.Err != nil; !res.Empty && cmd.Verb != "GET" {
			res.Writes = []seam.Write{{Text: step.Text, Names: []string{name}, Count: 1}}
		}
	}
	if failure := errorOf[turn.Fault()]; failure != nil {
		value, res.Err = "", failure
	}
	res.Answer = []byte(value)
	turn.Leave(res)
	return value, res.Err
}
