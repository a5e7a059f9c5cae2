package engine

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
)

// A lookout tells from the runtime's own counts that no other goroutine of the
// process can go on. It is safe for concurrent use.
//
// The counts miss a goroutine that waits for the collector or is stopping the
// world, so they are believed only between collections. No metric says when that
// is, but each collection stops the world once to begin and once to end.
type lookout struct {
	mu      sync.Mutex
	samples []metrics.Sample
	// spare is how many stops beyond two for each collection there are between
	// collections. It grows when the end of one has to be tried again.
	spare  int64
	doubts int
	// blind is set if the runtime lacks one of the counts.
	blind bool
}

// The runtime fills these in order, so the counts of goroutines are the latest.
var watch = lookout{samples: []metrics.Sample{
	{Name: "/gc/cycles/total:gc-cycles"},
	{Name: "/sched/pauses/stopping/gc:seconds"},
	{Name: "/sched/goroutines/running:goroutines"},
	{Name: "/sched/goroutines/runnable:goroutines"},
	{Name: "/sched/goroutines/not-in-go:goroutines"},
}}

// maxDoubts is how often in a row a collection may seem to be under way before
// spare is taken anew.
const maxDoubts = 2000

// check returns an error if the runtime lacks one of the counts, or they leave the caller out.
func (l *lookout) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	metrics.Read(l.samples)
	for i, s := range l.samples {
		want := metrics.KindUint64
		if i == 1 {
			want = metrics.KindFloat64Histogram
		}
		if l.blind = s.Value.Kind() != want || i == 2 && s.Value.Uint64() == 0; l.blind {
			return fmt.Errorf("%w: the metric %s is gone, or has changed", ErrRuntime, s.Name)
		}
	}
	return nil
}

// alone reports whether the caller is the only goroutine with work to do. It may
// deny that wrongly.
func (l *lookout) alone() bool {
	if !l.mu.TryLock() {
		return false
	}
	defer l.mu.Unlock()
	if l.blind {
		return false
	}
	stops, spare, others := l.read()
	if spare > l.spare {
		if l.doubts++; l.doubts > maxDoubts {
			l.calibrate()
		}
		return false
	}
	if l.doubts = 0; others {
		return false
	}
	runtime.Gosched() // a stop that had begun is counted by the time that this returns
	later, _, _ := l.read()
	return later == stops
}

// calibrate takes spare from a reading that surely fell between collections. One
// that is under way ends before [runtime.GC] begins its own, and would count too.
func (l *lookout) calibrate() {
	l.doubts = 0
	for range 4 {
		stops, spare, _ := l.read()
		runtime.GC()
		if laterStops, laterSpare, _ := l.read(); laterStops-laterSpare == stops-spare+2 {
			l.spare = spare
			return
		}
	}
}

func (l *lookout) read() (stops, spare int64, others bool) {
	metrics.Read(l.samples)
	count := func(i int) int64 { return int64(l.samples[i].Value.Uint64()) }
	for _, n := range l.samples[1].Value.Float64Histogram().Counts {
		stops += int64(n)
	}
	return stops, stops - 2*count(0), count(2) != 1 || count(3)+count(4) > 0
}
