package search

import (
	"math/bits"
	"math/rand/v2"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
)

// mix scrambles two numbers into one.
func mix(a, b uint64) uint64 {
	h := (a ^ (b+1)*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>31) * 0x94d049bb133111eb
	return h ^ h>>29
}

// dice are a pilot's source of chance. They are thrown at every step, so they
// go without the interface call of a [rand.Rand].
type dice struct {
	rand.PCG
	start uint64
}

// reseed takes effect when the next run begins.
func (d *dice) reseed(seed uint64) { d.start = seed }

func (d *dice) rewind() { d.Seed(d.start, 1) }

// below returns a number from 0 to n-1.
func (d *dice) below(n int) int {
	high, _ := bits.Mul64(d.Uint64(), uint64(n))
	return int(high)
}

func (d *dice) fraction() float64 { return float64(int64(d.Uint64()>>11)) / (1 << 53) }

func (d *dice) chance(p float64) bool { return d.fraction() < p }

func (d *dice) oneOf(values ...float64) float64 { return values[d.below(len(values))] }

// half keeps each member of set or not, as a coin falls. No member's coin
// depends on which other faults there are.
func (d *dice) half(set chaos.Faults) (kept chaos.Faults) {
	coins := d.Uint64()
	for f := range set.Each() {
		coin := coins >> f
		if !basic.Has(f) {
			coin = coins
			for _, letter := range f.String() {
				coin = mix(coin, uint64(letter))
			}
		}
		if coin&1 != 0 {
			kept = kept.With(f)
		}
	}
	return kept
}

// some draws from set, which is not empty, so many times.
func (d *dice) some(set chaos.Faults, draws int) (drawn chaos.Faults) {
	for range draws {
		f, _ := set.Draw(d.Uint64())
		drawn = drawn.With(f)
	}
	return drawn
}

// fairPause leaves every ready actor equally likely to go next: the one that is
// asked gives way to those not yet asked.
func (d *dice) fairPause(ready func() int) bool { return d.below(ready()) > 0 }

// fault draws a member of offer and a variant at this rate.
func (d *dice) fault(offer chaos.Faults, rate float64) (chaos.Fault, uint32) {
	if offer.Empty() || !d.chance(rate) {
		return chaos.None, 0
	}
	return offer.Draw(d.Uint64())
}

func drawLive(seed uint64) engine.Random {
	// Few live runs are made, so each gets many faults.
	return engine.Random{Seed: seed, Faults: chaos.AllFaults, FaultRate: 0.03 * float64(1+seed%6), PauseRate: 0.2, MaxFaults: 24, Varied: true}
}
