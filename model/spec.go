package model

import (
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"
)

// A Call is the input of one operation in the [Spec]: an [OpPublish],
// [OpDeliver] or [OpAck] of the message ID.
//
// Leave out calls that were refused. A call whose outcome is unknown returns
// after every other, so that it may take effect at any later time, or never.
type Call struct {
	Op Op
	ID string
}

// queueState is immutable, as porcupine requires.
type queueState struct{ queued, seen []string }

// Spec returns the sequential specification of one key of one subscription,
// for a broker whose acks stick: a queue from which only an ack removes. Any
// queued message may be delivered, or only the first if g has [Ordered]. With
// [Dedup], an id is queued once.
//
// Porcupine's work grows exponentially with the calls that overlap, so give
// it short histories, and long ones to a [Checker].
func Spec(g Guarantees) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return queueState{} },
		Step: func(state, input, _ any) (bool, any) { return state.(queueState).step(g, input.(Call)) },
		Equal: func(a, b any) bool {
			x, y := a.(queueState), b.(queueState)
			return slices.Equal(x.queued, y.queued) && slices.Equal(x.seen, y.seen)
		},
		DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%s %q", input.(Call).Op, input.(Call).ID) },
		DescribeState:     func(state any) string { return fmt.Sprintf("%q", state.(queueState).queued) },
	}
}

func (s queueState) step(g Guarantees, c Call) (bool, any) {
	at := slices.Index(s.queued, c.ID)
	reachable := at == 0 || at > 0 && !g.Has(Ordered)
	switch c.Op {
	case OpPublish:
		if g.Has(Dedup) {
			place, known := slices.BinarySearch(s.seen, c.ID)
			if known {
				return true, s
			}
			s.seen = slices.Insert(slices.Clone(s.seen), place, c.ID)
		}
		if s.queued = append(slices.Clone(s.queued), c.ID); !g.Has(Ordered) {
			slices.Sort(s.queued) // order means nothing, so equal sets are one state
		}
	case OpAck:
		if reachable {
			s.queued = slices.Delete(slices.Clone(s.queued), at, at+1)
		}
	default:
		return c.Op == OpDeliver && reachable, s
	}
	return true, s
}
