package chaos

import "fmt"

// An Op is the kind of a step. A [Move] names its step by actor, Op and count,
// so that it still means the same when other moves are taken away.
type Op uint8

// The kinds of step.
const (
	OpStart Op = iota // an actor begins
	OpWake            // an actor goes on after a wait
	OpYield           // the code under test called its yield hook
	OpPublish
	OpConfirm // a publish has returned
	OpReceive
	OpDeliver // a receive has returned
	OpHandle
	OpAck
	OpNack
	OpWrite // a disk write, or a change to the directory
	OpSync
	OpServer // a chance to disturb a real server
	OpSQL    // a statement, or the start of a transaction
	OpCommit
	OpCall    // an HTTP request, or another call to the outside
	OpRequest // a caller sends a request to the service

	opCount
)

// Saved schedules hold these names, so a name never changes.
var opNames = [opCount]string{
	OpStart: "start", OpWake: "wake", OpYield: "yield",
	OpPublish: "publish", OpConfirm: "confirm", OpReceive: "receive", OpDeliver: "deliver",
	OpHandle: "handle", OpAck: "ack", OpNack: "nack",
	OpWrite: "write", OpSync: "sync", OpServer: "server",
	OpSQL: "sql", OpCommit: "commit", OpCall: "call", OpRequest: "request",
}

// String returns the op's name in schedules.
func (o Op) String() string {
	if o >= opCount {
		return fmt.Sprintf("Op(%d)", o)
	}
	return opNames[o]
}

func parseOp(name string) (Op, error) {
	for op, known := range opNames {
		if known == name {
			return Op(op), nil
		}
	}
	return 0, fmt.Errorf("unknown step %q", name)
}
