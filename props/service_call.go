package props

import (
	"cmp"
	"context"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

// A Call describes one call to the outside.
type Call struct {
	// Name says what it does, such as "send email".
	Name string
	// Args are compared, as JSON, with those of the run without faults.
	Args any
	// Key is the idempotency key, if the receiver honours one.
	Key string
	// Repeatable says that the same call twice does no more than once.
	Repeatable bool
	// Replaces names what the call overwrites, such as a key in a store. The last
	// call to land on it must be the one that does without faults.
	Replaces string
	// Ordered gives all calls so marked one order, whatever their receivers.
	Ordered bool
	// Ignored says that the call is no effect, as with a read or a cache.
	Ignored bool
	// Receiver names who is called, such as "payments" for both a charge and a
	// refund. "" means Name. The calls for one key's items must reach one
	// receiver in the order of those, unless they are Unordered.
	Receiver  string
	Unordered bool
}

// orderedCalls is the receiver of the calls that share one order.
const orderedCalls = "every call that is Ordered"

var callFaults = chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost, chaos.HandlerPanic)

// Call makes f a step, for a client that Env does not provide, such as a
// mailer or a cache. It may return an error without calling f, or although f
// succeeded. If f succeeds, c counts as an effect. f may be nil.
func (e *Env) Call(ctx context.Context, c Call, f func() error) error {
	var gate seam.Gate = e.instance
	receiver := cmp.Or(c.Receiver, c.Name)
	turn, err := gate.Enter(ctx, seam.Step{Op: chaos.OpCall, Text: c.Name, Offer: callFaults, Receiver: receiver, Down: chaos.CallFailed})
	if err != nil {
		return err
	}
	var res seam.Result
	if turn.Fault() == chaos.CallFailed {
		res.Err = seam.ErrRefused
	} else if f != nil {
		res.Err = f()
	}
	if c.Ordered {
		receiver = orderedCalls
	}
	if res.Err == nil && !c.Ignored {
		res.Effects = []seam.Effect{{
			Name: c.Name, Args: c.Args, Key: c.Key, Repeatable: c.Repeatable, Replaces: c.Replaces, Receiver: receiver, Unordered: c.Unordered,
			AllowReordering: "Unordered: true, // in the props.Call, if the order of one key's calls does not matter",
		}}
	}
	if turn.Fault() == chaos.CallReplyLost {
		res.Err = seam.ErrTimeout
	}
	turn.Leave(res)
	return res.Err
}

// callOf returns an effect as an invariant sees it.
func callOf(e seam.Effect) Call {
	path, _, _ := strings.Cut(e.Target, "?")
	c := Call{Name: e.Name + path, Args: e.Args, Key: e.Key, Repeatable: e.Repeatable, Replaces: e.Replaces, Unordered: e.Unordered}
	if c.Ordered = e.Receiver == orderedCalls; !c.Ordered && e.Receiver != e.Name {
		c.Receiver = e.Receiver
	}
	return c
}
