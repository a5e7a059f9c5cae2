package model_test

import (
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/ackward-dev/ackward/model"
)

func TestSpec(t *testing.T) {
	ops := map[byte]model.Op{'+': model.OpPublish, '>': model.OpDeliver, '-': model.OpAck}
	for _, c := range []struct {
		// calls follow one another: +a publishes a, >a delivers it, -a acks it,
		// and a final ? leaves the outcome unknown.
		calls string
		g     model.Guarantees
		legal bool
	}{
		{"+a +b >a >a -a >b -b", model.Ordered, true},
		{"+a +b >b", model.Ordered, false},
		{"+a +b >b", 0, true},
		{"+a +b >a -a? >b", model.Ordered, true},
		{"+a +b >a -a? >b >a", model.Ordered, false},
		{"+a? +b >b -b >a", model.Ordered, true},
		{">a +a", 0, false},
		{"+a >a -a >a", 0, false},
		{"+a +a >a -a >a", 0, true},
		{"+a +a >a -a >a", model.Dedup, false},
	} {
		var history []porcupine.Operation
		for i, call := range strings.Fields(c.calls) {
			op := porcupine.Operation{Input: model.Call{Op: ops[call[0]], ID: call[1:2]}, Call: int64(2 * i), Return: int64(2*i + 1)}
			if strings.HasSuffix(call, "?") {
				op.Return = 100
			}
			history = append(history, op)
		}
		if got := porcupine.CheckOperations(model.Spec(c.g), history); got != c.legal {
			t.Errorf("%s with %q: legal is %v", c.calls, c.g, got)
		}
	}
}
