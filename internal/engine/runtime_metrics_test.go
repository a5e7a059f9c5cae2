package engine

import (
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// newLookout leaves the state of the one that the engines share alone.
func newLookout() *lookout {
	l := &lookout{}
	for _, s := range watch.samples {
		l.samples = append(l.samples, metrics.Sample{Name: s.Name})
	}
	return l
}

// everAlone allows for the runtime's own goroutines, which may be at work for a while.
func everAlone(l *lookout) bool {
	for range 2_000_000 {
		if runtime.Gosched(); l.alone() {
			return true
		}
	}
	return false
}

// keepBusy repeats work on another goroutine, and counts the rounds, until stop is called.
func keepBusy(work func(), rounds *atomic.Int64) (stop func()) {
	var stopped atomic.Bool
	var worker sync.WaitGroup
	worker.Go(func() {
		for !stopped.Load() {
			work()
			rounds.Add(1)
		}
	})
	return func() {
		stopped.Store(true)
		worker.Wait()
	}
}

func TestTheRuntimeHasTheLookoutsMetrics(t *testing.T) {
	for _, s := range watch.samples {
		if !slices.ContainsFunc(metrics.All(), func(d metrics.Description) bool { return d.Name == s.Name }) {
			t.Errorf("the runtime has no metric %s", s.Name)
		}
	}
}

func TestAGoroutineThatWaitsForAMutexIsNoCompany(t *testing.T) {
	var mu sync.Mutex
	var waiter sync.WaitGroup
	defer waiter.Wait()
	mu.Lock()
	defer mu.Unlock()
	waiter.Go(func() {
		mu.Lock()
		defer mu.Unlock()
	})
	if !everAlone(newLookout()) {
		t.Error("the caller never counts as alone")
	}
}

// A wrong yes would let the scheduler go on while an actor is still on its way to a step.
func TestNobodyIsAloneBesideAGoroutineWithWork(t *testing.T) {
	var garbage atomic.Pointer[[]byte]
	for name, work := range map[string]func(){
		"running":    func() {},
		"runnable":   runtime.Gosched,
		"allocating": func() { garbage.Store(new(make([]byte, 1<<20))) },
		"collecting": runtime.GC,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLookout()
			var rounds atomic.Int64
			l.calibrate()
			defer keepBusy(work, &rounds)()
			for try := 0; try < 200 || rounds.Load() < 20; try++ {
				if l.alone() {
					t.Fatalf("alone at try %d", try)
				}
			}
		})
	}
}

func TestTheLookoutRecoversFromAWrongCountOfStops(t *testing.T) {
	l := newLookout()
	l.spare = math.MinInt64 // as if a collection never ended
	if l.alone() {
		t.Error("it believed the counts during a collection")
	}
	if !everAlone(l) {
		t.Error("it goes on doubting")
	}
}

// A count that is too high would pass a collection off as the time between two.
func TestCalibrationIsNotMisledByAnothersCollections(t *testing.T) {
	l, highest := newLookout(), int64(0)
	stop := keepBusy(runtime.GC, new(atomic.Int64))
	for range 30 {
		l.calibrate()
		highest = max(highest, l.spare)
	}
	stop()
	if l.spare = math.MinInt64; !everAlone(l) || highest > l.spare {
		t.Errorf("it took %d spare stops for granted, where there are %d", highest, l.spare)
	}
}
