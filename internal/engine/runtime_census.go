package engine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A census says why a bubble is not at rest. Each text describes one such
// goroutine, or is empty if there is none.
type census struct {
	onMutex string // it waits for a mutex
	busy    string // it runs, or waits for something outside the bubble
	// err says why the census could not be taken. The bubble then counts as busy.
	err error
}

// stall returns the error of a run that makes no progress.
func (c census) stall() error {
	return cmp.Or(c.err, fmt.Errorf("%w: %s", ErrStalled, cmp.Or(c.busy, c.onMutex, "no goroutine can go on")))
}

// takeCensus looks at the goroutines in the bubble of goroutine member, other
// than self. A stack dump is the only place where the runtime tells a wait for
// a mutex from work. A state that is not known to be a wait counts as work.
func takeCensus(dump string, member, self int64) (c census) {
	all, err := parseDump(dump, self)
	at := slices.IndexFunc(all, func(g goroutine) bool { return g.id == member })
	if err == nil && (at < 0 || all[at].bubble == 0) {
		err = fmt.Errorf("%w: a stack dump does not say which bubble goroutine %d is in", ErrRuntime, member)
	}
	if err != nil {
		return census{busy: err.Error(), err: err}
	}
	for _, g := range all {
		switch {
		case g.bubble != all[at].bubble || g.id == self || strings.HasSuffix(g.state, "(durable)"):
		case strings.HasPrefix(g.state, "sync.Mutex") || strings.HasPrefix(g.state, "sync.RWMutex"):
			c.onMutex = "a goroutine waits for a mutex" + g.place() + ", and virtual time stands still until it gets it"
		default:
			c.busy = fmt.Sprintf("a goroutine stays in state %q%s", g.state, g.place())
		}
	}
	return c
}

// place names the innermost frame that is not the runtime's own.
func (g goroutine) place() string {
	for _, frame := range g.frames() {
		pkg, _, _ := strings.Cut(frame.Function, ".")
		if pkg != "runtime" && pkg != "sync" && pkg != "net" && !strings.HasPrefix(pkg, "internal/") {
			return fmt.Sprintf(" at %s:%d", path.Base(frame.File), frame.Line)
		}
	}
	return ""
}
