package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

var lives = flag.Int("lives", 100, "seeds for TestManyShortLives")

// at makes the nth changing call on d meet strike, and reports whether it came.
func at(d *disk.Disk, n int, strike func() disk.Fault) (struck *bool) {
	struck = new(bool)
	d.Before = func(disk.Op) disk.Fault {
		if n--; n != -1 {
			return disk.None
		}
		*struck = true
		return strike()
	}
	return struck
}

func crash(d *disk.Disk) func() disk.Fault {
	return func() disk.Fault { d.Kill(); return disk.None }
}

// cutEverywhere cuts the power at each call of a workload in turn.
func cutEverywhere(wrap func(*disk.Disk) model.Disk, seeds uint64) error {
	for n := 0; ; n++ {
		for seed := range seeds {
			d, l := disk.New(), newLedger(1)
			struck := at(d, n, crash(d))
			if err := l.live(wrap(d), 32); !*struck {
				return err
			}
			if seed > 1 {
				seed += uint64(n) * seeds
			}
			if err := l.reopen(d.PowerLoss(seed)); err != nil {
				return fmt.Errorf("power lost at call %d with seed %d: %w", n, seed, err)
			}
		}
	}
}

func TestPowerLossAtEveryCall(t *testing.T) {
	check(t, cutEverywhere(func(d *disk.Disk) model.Disk { return d }, 4))
}

// A lyingDisk confirms syncs of the directory without doing them.
type lyingDisk struct{ *disk.Disk }

func (lyingDisk) SyncDir() error { return nil }

func TestPowerLossTestSeesAMissingSync(t *testing.T) {
	if cutEverywhere(func(d *disk.Disk) model.Disk { return lyingDisk{d} }, 1) == nil {
		t.Fatal("nothing was lost on a disk that does not sync")
	}
}

// A call fails, the process is restarted and carries on, and only then is the
// power lost: the frames whose sync failed can be read, but are not durable.
func TestFailureAtEveryCall(t *testing.T) {
	for _, fault := range []disk.Fault{disk.Fail, disk.Full} {
		for n := 0; ; n++ {
			d, l := disk.New(), newLedger(2)
			struck := at(d, n, func() disk.Fault { return fault })
			if err := l.live(d, 30); !*struck {
				check(t, err)
				break
			}
			d = d.Kill()
			if err := errors.Join(l.live(d, 3), l.reopen(d.PowerLoss(0))); err != nil {
				t.Fatalf("fault %d at call %d: %v", fault, n, err)
			}
		}
	}
}

// Short lives put most faults into recovery and the compaction that follows it.
func TestManyShortLives(t *testing.T) {
	for seed := range uint64(*lives) {
		d, l := disk.New(), newLedger(seed)
		for range 8 {
			strike := crash(d)
			if fault := disk.Fault(l.rng.IntN(3)); fault != disk.None {
				strike = func() disk.Fault { return fault }
			}
			struck := at(d, l.rng.IntN(1+l.rng.IntN(60)), strike)
			if err := l.live(d, 12); err != nil && (!*struck || errors.Is(err, broker.ErrDamaged)) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if l.rng.IntN(2) == 0 {
				d = d.Kill()
			} else {
				d = d.PowerLoss(l.rng.Uint64N(20))
			}
		}
		if err := l.reopen(d); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// The frames are large, since for small ones the zeros ahead would hide a missing cut.
func TestTornTailIsCutBeforeTheLogGoesOn(t *testing.T) {
	d := disk.New()
	b := openDisk(t, d, broker.Options{})
	subscribe(t, b, "s")
	d.Before = func(op disk.Op) disk.Fault {
		if op.Kind == disk.Sync {
			d.Kill()
		}
		return disk.None
	}
	payload := []byte(strings.Repeat("torn", 100<<10))
	wantError(t, b.Publish(ctx, model.Message{ID: "1", Topic: "t", Payload: payload}), disk.ErrCrashed)

	d = d.PowerLoss(1)
	if log := imageOf(t, d)["0000000000000000.log"]; !strings.Contains(log, "torn") {
		t.Fatal("nothing was torn")
	}
	check(t, openDisk(t, d, broker.Options{}).Publish(ctx, model.Message{ID: "2", Topic: "t", Payload: payload[:150<<10]}))
	if s := openDisk(t, d.PowerLoss(0), broker.Options{}).Stats()[0]; s.Bytes != 1+150<<10 {
		t.Errorf("kept %+v", s)
	}
}

// A consumer cuts in wherever it may, and leaves records that are not synced.
func TestStateFileNeverRunsAheadOfTheLog(t *testing.T) {
	for count := range 20 {
		d, opts := disk.New(), smallLog()
		var c model.Consumer
		opts.Yield = func() {
			if taken := c; taken != nil {
				c = nil
				_, _ = taken.Receive(ctx, make([]model.Delivery, 1))
				c = taken
			}
		}
		b := openDisk(t, d, opts)
		c = subscribe(t, b, "s")
		for i := range count {
			publish(t, b, fmt.Sprint(10*i), fmt.Sprint(10*i+1), fmt.Sprint(10*i+2), fmt.Sprint(10*i+3), fmt.Sprint(10*i+4))
		}
		if got := openDisk(t, d.PowerLoss(0), smallLog()).Stats()[0].Backlog; got != 5*count {
			t.Fatalf("kept %d of %d", got, 5*count)
		}
	}
}
