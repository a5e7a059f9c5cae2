package search

import (
	"math"
	"math/rand/v2"

	"github.com/ackward-dev/ackward/chaos"
)

// inputReuse is how many random schedules in a row share one input.
const inputReuse = 16

// mix scrambles two numbers into one.
func mix(a, b uint64) uint64 {
	h := (a ^ (b+1)*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>31) * 0x94d049bb133111eb
	return h ^ h>>29
}

// DrawRandom picks the rates and the faults of one random schedule. A storm of
// faults holds the most combinations of them; a few kinds of fault serve a bug
// that needs one of them three times; and a few long pauses serve a race that
// any further fault would hide.
func DrawRandom(seed uint64) chaos.Random {
	var rng rand.PCG
	rng.Seed(seed, 1)
	faults := chaos.AllFaults
	bits := rng.Uint64()
	for range [...]int{0, 0, 1, 2}[bits&3] {
		faults &= chaos.Faults(rng.Uint64())
	}
	return chaos.Random{
		Seed:      seed,
		Faults:    faults,
		FaultRate: [...]float64{0.1, 0.2, 0.3, 0.6}[bits>>2&3],
		PauseRate: [...]float64{0.03, 0.1, 0.25, 0.5}[bits>>4&3],
		MaxFaults: [...]int{1, 3, 8, 16, 32, 32, 64, 64}[bits>>6&7],
	}
}

func drawLive(seed uint64) chaos.Random {
	// Few live runs are made, so each gets many faults.
	return chaos.Random{Seed: seed, Faults: chaos.AllFaults, FaultRate: 0.03 * float64(1+seed%6), PauseRate: 0.2, MaxFaults: 24}
}

func drawUniform(seed uint64, rate float64) chaos.Random {
	return chaos.Random{Seed: seed, Faults: chaos.AllFaults, FaultRate: rate, Uniform: true, MaxFaults: math.MaxInt}
}
