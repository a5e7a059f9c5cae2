package engine

import (
	"errors"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// fixture returns a dump by goroutine 7, in which bubble 3 waits for a mutex
// and bubble 4 for a socket, with pairs of texts replaced.
func fixture(t *testing.T, replacements ...string) string {
	dump, err := os.ReadFile("testdata/dump.txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(replacements...).Replace(strings.ReplaceAll(string(dump), "\r\n", "\n"))
}

func TestACensusTellsAMutexFromWork(t *testing.T) {
	if c := takeCensus(fixture(t), 8, 7); c.err != nil || c.busy != "" || !strings.Contains(c.onMutex, "mutex at shop.go:41") {
		t.Errorf("bubble 3: %+v", c)
	}
	if c := takeCensus(fixture(t), 20, 7); c.err != nil || c.onMutex != "" || !strings.Contains(c.busy, `"IO wait" at my client.go:12`) {
		t.Errorf("bubble 4: %+v", c)
	}
	if c := takeCensus(fixture(t, "sync.Mutex.Lock,", "lock,"), 8, 7); !strings.Contains(c.busy, `"lock"`) {
		t.Errorf("an unknown state: %+v", c)
	}
}

func TestAnUnknownDumpNeverReadsAsRest(t *testing.T) {
	for name, dump := range map[string]string{
		"empty":                    "",
		"another header":           fixture(t, "goroutine ", "task "),
		"one other header":         fixture(t, "goroutine 9 [", "goroutine 9 <"),
		"another word for bubbles": fixture(t, "synctest bubble", "synctest group"),
		"no bubbles":               fixture(t, ", synctest bubble 3", ""),
		"a new attribute":          fixture(t, "2 minutes", "2 hours"),
		"no blank lines":           fixture(t, "\n\n", "\n"),
		"other numbers":            fixture(t, "goroutine 7 ", "goroutine 70 "),
	} {
		if c := takeCensus(dump, 8, 7); !errors.Is(c.stall(), ErrRuntime) || errors.Is(c.stall(), ErrStalled) || c.busy == "" {
			t.Errorf("%s: %+v", name, c)
		}
	}
}

func TestADumpSaysWhoStartedWhom(t *testing.T) {
	all, _ := parseDump(fixture(t), 7)
	if creators, err := spawnedBy(8, all); err != nil || !slices.Equal(creators, []string{"example.com/shop.Start"}) {
		t.Errorf("got %v, %v", creators, err)
	}
	all, _ = parseDump(fixture(t, "created by", "started by"), 7)
	if _, err := spawnedBy(8, all); !errors.Is(err, ErrRuntime) {
		t.Errorf("got %v", err)
	}
}

func TestThisRuntimeCanBeRead(t *testing.T) {
	if err := errors.Join(checkIDs(), thisRuntime.check(t)); err != nil {
		t.Fatal(err)
	}
	ids, lines := make(chan int64), make(chan int, 1)
	defer close(ids)
	go func() {
		_, _, line, _ := runtime.Caller(0)
		lines <- line + 3
		ids <- GoroutineID()
		<-ids
	}()
	id, line := <-ids, <-lines
	waits := func(f runtime.Frame) bool {
		return f.Line == line && strings.HasSuffix(f.File, "/runtime_test.go") && strings.HasSuffix(f.Function, ".TestThisRuntimeCanBeRead.func1")
	}
	for try := 0; !slices.ContainsFunc(Frames(id), waits); try++ {
		if time.Sleep(time.Millisecond); try == thisRuntime.patience {
			t.Fatalf("line %d is not among %+v", line, Frames(id))
		}
	}
	if creators, err := Spawned(); err != nil || len(creators) == 0 || Frames(-1) != nil {
		t.Errorf("the test has started %v, %v; and goroutine -1 is at %v", creators, err, Frames(-1))
	}
}

// lockAcrossSteps needs a census, since synctest.Wait cannot wait it out.
func lockAcrossSteps(r *Run) {
	var mu sync.Mutex
	for _, name := range []string{"a", "b"} {
		r.Go(name, func(a *Actor) {
			mu.Lock()
			defer mu.Unlock()
			a.Sleep(time.Millisecond)
		})
	}
	r.Until(time.Second, func() bool { return false })
}

func TestNoRunEndsWellOnARuntimeThatCannotBeRead(t *testing.T) {
	changed := func(from, to string) *runtimeProbe {
		return &runtimeProbe{dump: func() string { return strings.ReplaceAll(stackDump(), from, to) }, lookout: newLookout(), patience: 5}
	}
	noMetric := &runtimeProbe{dump: stackDump, lookout: newLookout(), patience: 5}
	noMetric.lookout.samples[3] = metrics.Sample{Name: "/sched/gone:goroutines"}
	for name, probe := range map[string]*runtimeProbe{
		"bubbles are not named":  changed("synctest bubble", "group"),
		"a mutex is not named":   changed("sync.Mutex.Lock", "lock"),
		"a mutex reads as rest":  changed("sync.Mutex.Lock", "sync.Mutex.Lock (durable)"),
		"rest is not marked":     changed(" (durable)", ""),
		"frames have a new form": changed("\n\t", "\n  "),
		"a metric is gone":       noMetric,
	} {
		simulated, free := &bubble{host: newBubbleHost(t)}, &live{host: newBubbleHost(t)}
		simulated.host.probe, free.host.probe = probe, probe
		for _, e := range []Engine{simulated, free} {
			trace := e.Run(Plan{}, func(r *Run) { r.Until(time.Second, func() bool { return true }) })
			if e.Close(); !errors.Is(trace.Err, ErrRuntime) {
				t.Errorf("%s: %T ended with %v", name, e, trace.Err)
			}
		}
	}
	if noMetric.lookout.alone() {
		t.Error("a lookout without its counts says that nobody is busy")
	}
}

func TestADumpThatTurnsUnreadableEndsTheRun(t *testing.T) {
	var garbled atomic.Bool
	e := &bubble{host: newBubbleHost(t), careful: true}
	defer e.Close()
	e.host.probe = &runtimeProbe{lookout: &watch, patience: thisRuntime.patience, dump: func() string {
		if garbled.Load() {
			return "something new"
		}
		return stackDump()
	}}
	if trace := e.Run(Plan{}, lockAcrossSteps); trace.Err != nil {
		t.Fatal(trace.Err)
	}
	garbled.Store(true)
	if trace := e.Run(Plan{}, lockAcrossSteps); !errors.Is(trace.Err, ErrRuntime) || !strings.Contains(trace.Err.Error(), "something new") {
		t.Errorf("got %v", trace.Err)
	}
}

func TestAnUnknownPanicOfSynctestIsNoLeak(t *testing.T) {
	if end := readPanic("goroutines remain"); end.leaked || !errors.Is(end.err, ErrRuntime) {
		t.Errorf("got %+v", end)
	}
}

func TestEveryKindOfStepIsCounted(t *testing.T) {
	if _, err := chaos.ParseMove(chaos.Move{Actor: "a", Op: opCount, Nth: 1, Fault: chaos.Pause}.String()); err == nil {
		t.Errorf("opCount leaves out %s", opCount)
	}
}
