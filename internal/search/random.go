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

// DrawRandom picks the rates and the faults of one random schedule.
//
// It makes a storm, since a run with many faults holds many combinations of
// them, and the sweeps see to the runs with few. Most storms leave out half of
// the kinds or more, since one fault often hides what another has done.
func DrawRandom(seed uint64) chaos.Random {
	var rng rand.PCG
	rng.Seed(seed, 1)
	bits := rng.Uint64()
	random := chaos.Random{
		Seed:      seed,
		Faults:    chaos.AllFaults,
		FaultRate: [...]float64{0.1, 0.2, 0.3, 0.6}[bits&3],
		// Few pauses are long ones, and many are short.
		PauseRate: [...]float64{0.1, 0.4, 0, 0}[bits>>2&3],
		Uniform:   bits>>2&3 >= 2,
		MaxFaults: 48,
		Varied:    true,
	}
	halvings := [...]int{0, 1, 1, 2}[bits>>4&3]
	for range halvings {
		random.Faults &= chaos.Faults(rng.Uint64())
	}
	if halvings == 2 { // for the bug that needs one fault again and again
		random.MaxFaults, random.Varied = 16, false
	}
	return random
}

// drawSparse is for finding a failure again with few moves.
func drawSparse(seed uint64) chaos.Random {
	random := DrawRandom(seed)
	random.Uniform, random.PauseRate, random.MaxFaults = false, 0.12, 2+int(seed>>32%5)
	return random
}

func drawLive(seed uint64) chaos.Random {
	// Few live runs are made, so each gets many faults.
	return chaos.Random{Seed: seed, Faults: chaos.AllFaults, FaultRate: 0.03 * float64(1+seed%6), PauseRate: 0.2, MaxFaults: 24, Varied: true}
}

func drawUniform(seed uint64, rate float64) chaos.Random {
	return chaos.Random{Seed: seed, Faults: chaos.AllFaults, FaultRate: rate, Uniform: true, MaxFaults: math.MaxInt}
}
