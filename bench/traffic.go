package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// traffic gives each message its key and payload as a function of its position,
// so that a consumer can tell what a delivery should hold.
type traffic struct {
	keys     int
	keyWidth int
	keyText  string   // every key, end to end: a million keys are one object to the collector
	order    []uint32 // the keys in the order of use, which repeats
	size     int
	noise    []byte // payloads are windows on this, so that they differ and do not compress
	lent     []byte // the copy that brokers get: one that writes on a payload must not change what is expected
}

const noiseLen = 1 << 18

func newTraffic(l Load) *traffic {
	t := &traffic{keys: orZero(l.Keys), size: orZero(l.Size)}
	source := rand.NewChaCha8([32]byte{})
	t.noise = make([]byte, noiseLen+t.size)
	_, _ = source.Read(t.noise) // it cannot fail
	t.lent = slices.Clone(t.noise)

	if t.keys == 0 {
		t.order = []uint32{0}
		return t
	}
	// Counting from a power of ten gives every key the same width.
	digits := len(strconv.Itoa(t.keys - 1))
	first := int64(math.Pow10(digits))
	t.keyWidth = 1 + digits
	text := make([]byte, 0, t.keys*t.keyWidth)
	for i := range t.keys {
		text = strconv.AppendInt(text, first+int64(i), 10)
		text[i*t.keyWidth] = 'k'
	}
	t.keyText = string(text)

	if l.Skew > 0 {
		t.order = zipf(rand.New(source), t.keys, l.Skew)
		return t
	}
	t.order = make([]uint32, t.keys)
	for i := range t.order {
		t.order[i] = uint32(i)
	}
	return t
}

// zipf draws a long sequence of keys. rand.Zipf would refuse the skews of 1 and
// below, which are the usual ones.
func zipf(rng *rand.Rand, keys int, skew float64) []uint32 {
	upTo := make([]float64, keys)
	total := 0.0
	for i := range upTo {
		total += math.Pow(float64(i+1), -skew)
		upTo[i] = total
	}
	order := make([]uint32, max(1<<16, 2*keys))
	for i := range order {
		key, _ := slices.BinarySearch(upTo, rng.Float64()*total)
		order[i] = uint32(key)
	}
	return order
}

// start returns where in order a publisher begins. They are spread out, so that
// they do not move over the keys as one.
func (t *traffic) start(publisher, of int) int {
	return int(int64(publisher) * int64(len(t.order)) / int64(of))
}

func (t *traffic) key(k uint32) string {
	at := int(k) * t.keyWidth
	return t.keyText[at : at+t.keyWidth]
}

// payload cuts from noise, or from lent, the bytes of the message at a position,
// counted from the start of order without wrapping.
func (t *traffic) payload(from []byte, position uint64) []byte {
	at := int(position * uint64(t.size) % noiseLen)
	return from[at : at+t.size : at+t.size]
}

// keyAt returns the key of the message at a position.
func (t *traffic) keyAt(position uint64) uint32 { return t.order[position%uint64(len(t.order))] }
