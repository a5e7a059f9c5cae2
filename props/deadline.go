package props

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var errOutOfTime = errors.New("the test's time ran out before the budget was spent; raise go test -timeout")

// beforeDeadline ends a search in time to report it, since the test binary
// would otherwise die with nothing but stack traces.
func beforeDeadline(t *testing.T) (context.Context, context.CancelFunc) {
	deadline, ok := t.Deadline()
	if !ok {
		return context.WithCancel(t.Context())
	}
	return context.WithDeadlineCause(t.Context(), deadline.Add(-margin(deadline)), errOutOfTime)
}

// margin is the time that is kept for a run to end, and for the report.
func margin(deadline time.Time) time.Duration {
	left := time.Until(deadline)
	return max(left/10, min(left/2, 2*time.Second))
}

// A keeper keeps a test's finding safe from the moment that it is made, whatever
// ends the process. It has the evidence on disk, and prints the story if the test
// is about to be killed, since what a test has logged dies with it.
type keeper struct {
	t    *testing.T
	text atomic.Pointer[string]
	// draft holds the files that it has made for the finding as it was before shrinking.
	draft []string
}

// keep saves r in place of the finding that it kept before, and returns the
// failure's whole text.
func (k *keeper) keep(r Report) string {
	dir := savedDir(k.t)
	r.subject = k.t.Name()
	before := filesIn(dir)
	base, err := r.Save(dir)
	if err == nil {
		ofThis := func(path string) bool { return strings.HasPrefix(path, base+".") }
		for _, path := range slices.DeleteFunc(k.draft, ofThis) {
			_ = os.Remove(path) // at worst a longer schedule of the same failure stays
		}
		k.draft = slices.DeleteFunc(filesIn(dir), func(path string) bool { return !ofThis(path) || slices.Contains(before, path) })
	}
	text := fmt.Sprintf("\n%s%s", r, whereSaved(k.t, r, base, err))
	if deadline, ok := k.t.Deadline(); k.text.Swap(&text) == nil && ok {
		name := k.t.Name()
		lastCall := time.AfterFunc(time.Until(deadline)-margin(deadline)/4, func() {
			fmt.Printf("ackward: %s is about to time out, and has found this:%s", name, *k.text.Load())
		})
		k.t.Cleanup(func() { lastCall.Stop() })
	}
	return text
}

func filesIn(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*")) // savedDir leaves no character that Glob rejects
	return paths
}
