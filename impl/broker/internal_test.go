package broker

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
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

func TestTableAgreesWithAMap(t *testing.T) {
	for _, keys := range []int{3, maxRows, maxRows + 1, 4 * maxRows} {
		var got table[int, int]
		want, rng := map[int]int{}, rand.New(rand.NewPCG(1, uint64(keys)))
		for i := range 2000 {
			switch key, dice := rng.IntN(keys), rng.IntN(200); {
			case dice == 0:
				got.reset()
				clear(want)
			case dice < 30:
				got.delete(key)
				delete(want, key)
			default:
				got.set(key, i)
				want[key] = i
			}
			if key := rng.IntN(keys); got.get(key) != want[key] || got.len() != len(want) || !maps.Equal(maps.Collect(got.all), want) {
				t.Fatalf("after %d changes to %d keys it holds %v, not %v", i+1, keys, maps.Collect(got.all), want)
			}
		}
	}
}
