package engine

import (
	"cmp"
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// A census says why a bubble is not at rest. Each field describes one such
// goroutine, or is empty if there is none.
type census struct {
	onMutex string // it waits for a mutex
	busy    string // it runs, or waits for something outside the bubble
}

func (c census) String() string { return cmp.Or(c.busy, c.onMutex, "no goroutine can go on") }

var (
	oldDumps   = sync.Pool{New: func() any { return new(make([]byte, 256<<10)) }}
	stackFrame = regexp.MustCompile(`(?m)^(.+)\n\t(.+:\d+)`)
)

// takeCensus looks at the goroutines in the bubble of goroutine member, other
// than self. A stack dump is the only place where the runtime tells a wait for
// a mutex from work.
func takeCensus(member, self int64) census {
	// Garbage would wake the collector, which makes the next census necessary.
	buffer := oldDumps.Get().(*[]byte)
	defer oldDumps.Put(buffer)
	dump := *buffer
	n := runtime.Stack(dump, true)
	for ; n == len(dump); n = runtime.Stack(dump, true) {
		dump = make([]byte, 4*len(dump))
		*buffer = dump
	}
	type goroutine struct{ state, stack string }
	bubbles := map[string][]goroutine{}
	var ours string
	for stack := range strings.SplitSeq(string(dump[:n]), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		// As in "goroutine 7 [chan receive (durable), 2 minutes, synctest bubble 3]:".
		number, rest, _ := strings.Cut(strings.TrimPrefix(header, "goroutine "), " ")
		_, rest, _ = strings.Cut(rest, "[")
		state, _, _ := strings.Cut(rest, ",")
		_, bubble, ok := strings.Cut(rest, "synctest bubble ")
		if !ok {
			continue
		}
		bubble = bubble[:strings.IndexFunc(bubble+"]", func(c rune) bool { return c < '0' || c > '9' })]
		id, _ := strconv.ParseInt(number, 10, 64)
		if id == member {
			ours = bubble
		}
		if id != self && !strings.HasSuffix(state, "(durable)") {
			bubbles[bubble] = append(bubbles[bubble], goroutine{state, stack})
		}
	}
	var c census
	for _, g := range bubbles[ours] {
		if strings.HasPrefix(g.state, "sync.Mutex") || strings.HasPrefix(g.state, "sync.RWMutex") {
			c.onMutex = "a goroutine waits for a mutex" + placeIn(g.stack) + ", and virtual time stands still until it gets it"
		} else {
			c.busy = "a goroutine stays in state " + strconv.Quote(g.state) + placeIn(g.stack)
		}
	}
	return c
}

// placeIn names the innermost frame of a stack that is not the runtime's own.
func placeIn(stack string) string {
	for _, frame := range stackFrame.FindAllStringSubmatch(stack, -1) {
		pkg, _, _ := strings.Cut(frame[1], ".")
		if pkg != "runtime" && pkg != "sync" && pkg != "net" && !strings.HasPrefix(pkg, "internal/") {
			return " at " + path.Base(frame[2])
		}
	}
	return ""
}
