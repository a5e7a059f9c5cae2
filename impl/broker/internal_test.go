package broker

import (
	"fmt"
	"math"
	"testing"
)

func TestNeededRoundsWeightsUpALittle(t *testing.T) {
	for w := int64(1); w < 2*MaxPayload; w += 1 + w/50 {
		if n := newNeeded(maxPosition, w); n.pos() != maxPosition || n.weight() < w || n.weight() > w+w/8 {
			t.Fatalf("weight %d came back as %d at %d", w, n.weight(), n.pos())
		}
	}
}

func TestWindowStaysExactWhenItsCounterWraps(t *testing.T) {
	const limit = 16
	w, topic := window{limit: limit}, newTopicName("t")
	w.grow()
	w.serial = math.MaxUint32 - 100
	for i := range 300 {
		if !w.add(topic, fmt.Sprint(i)) {
			t.Fatalf("%d counts as seen", i)
		}
		for j := range i + 2 {
			if want := i-limit < j && j <= i; w.has(topic, fmt.Sprint(j)) != want || want && w.add(topic, fmt.Sprint(j)) {
				t.Fatalf("after %d, %d should be in the window: %v", i, j, want)
			}
		}
	}
}
