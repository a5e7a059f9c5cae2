package chaos

import (
	"cmp"
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// A census says why a bubble is not at rest. Each field describes one such
// goroutine, or is empty if there is none.
type census struct {
	onMutex string // it waits for a mutex
	busy    string // it runs, or waits for something outside the bubble
}

func (c census) String() string { return cmp.Or(c.busy, c.onMutex, "no goroutine can go on") }

var (
	stackHeader = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[([^,\]]+).*synctest bubble (\d+)`)
	stackFrame  = regexp.MustCompile(`(?m)^(.+)\n\t(.+:\d+)`)
)

// takeCensus looks at the goroutines in the bubble of goroutine member, other
// than self. A stack dump is the only place where the runtime tells a wait for
// a mutex from work.
func takeCensus(member, self int64) census {
	dump := make([]byte, 256<<10)
	n := runtime.Stack(dump, true)
	for ; n == len(dump); n = runtime.Stack(dump, true) {
		dump = make([]byte, 4*len(dump))
	}
	type goroutine struct{ state, stack string }
	bubbles := map[string][]goroutine{}
	var ours string
	for stack := range strings.SplitSeq(string(dump[:n]), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		part := stackHeader.FindStringSubmatch(header)
		if part == nil {
			continue
		}
		id, _ := strconv.ParseInt(part[1], 10, 64)
		if id == member {
			ours = part[3]
		}
		if id != self && !strings.HasSuffix(part[2], "(durable)") {
			bubbles[part[3]] = append(bubbles[part[3]], goroutine{part[2], stack})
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
