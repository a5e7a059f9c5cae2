package engine

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/petermattis/goid"
)

// ErrRuntime is wrapped by the error of a run that could not be watched, because
// Go's runtime no longer tells what its goroutines do in a way that is known here.
var ErrRuntime = errors.New("ackward cannot read the runtime of " + runtime.Version())

// GoroutineID returns the number of the calling goroutine.
func GoroutineID() int64 { return goid.Get() }

// Frames returns the stack of a goroutine, innermost call first, with only
// Function, File and Line set. It returns nil if there is no such goroutine or its
// stack cannot be read. It stops the world.
func Frames(id int64) []runtime.Frame {
	all, _ := goroutines() // there are none if it fails
	if at := slices.IndexFunc(all, func(g goroutine) bool { return g.id == id }); at >= 0 {
		return all[at].frames()
	}
	return nil
}

// Spawned names, for each goroutine that the caller has started and that has not
// ended, the function that started it. Coroutines do not count. It stops the world.
func Spawned() (creators []string, err error) {
	all, err := goroutines()
	if err != nil {
		return nil, err
	}
	return spawnedBy(GoroutineID(), all)
}

func spawnedBy(self int64, all []goroutine) (creators []string, err error) {
	// Only the first goroutine and a few of the runtime's own have no parent.
	readable := len(all) == 1
	for _, g := range all {
		creator, parent := g.createdBy()
		if readable = readable || parent != 0; parent == self && !strings.HasPrefix(creator, "iter.Pull") {
			creators = append(creators, creator)
		}
	}
	if !readable {
		return nil, fmt.Errorf("%w: a stack dump does not say who started a goroutine", ErrRuntime)
	}
	return creators, nil
}

// A goroutine is one entry of a stack dump.
type goroutine struct {
	id int64
	// state is as "running" or "chan receive (durable)".
	state string
	// bubble is 0 outside any.
	bubble int64
	stack  string
}

var (
	dumps = sync.Pool{New: func() any { return new(make([]byte, 256<<10)) }}

	// As in "goroutine 7 [chan receive (durable), 2 minutes, synctest bubble 3] {label: value}:".
	dumpHeader = regexp.MustCompile(`^goroutine (\d+)(?: \w+=\w+)* \[([^],]+)(?:, \d+ minutes)?(?:, locked to thread)?(?:, synctest bubble (\d+))?\](?: \{.*\})?:$`)
	dumpFrame  = regexp.MustCompile(`(?m)^(\S+)\([^()\n]*\)\n\t(.+):(\d+)(?: \+0x.*| fp=.*)?$`)
	dumpParent = regexp.MustCompile(`(?m)^created by (\S+) in goroutine (\d+)$`)
)

func goroutines() ([]goroutine, error) { return parseDump(stackDump(), GoroutineID()) }

func stackDump() string {
	// Garbage would wake the collector, which makes the next dump necessary.
	buffer := dumps.Get().(*[]byte)
	defer dumps.Put(buffer)
	for {
		if n := runtime.Stack(*buffer, true); n < len(*buffer) {
			return string((*buffer)[:n])
		}
		*buffer = make([]byte, 4*len(*buffer))
	}
}

// parseDump skips nothing, since a goroutine that is overlooked would count as at rest.
// self is the goroutine that took the dump.
func parseDump(dump string, self int64) (all []goroutine, err error) {
	for entry := range strings.SplitSeq(dump, "\n\n") {
		header, stack, _ := strings.Cut(entry, "\n")
		part := dumpHeader.FindStringSubmatch(header)
		if part == nil {
			return nil, fmt.Errorf("%w: a stack dump has the unknown line %.100q", ErrRuntime, header)
		}
		all = append(all, goroutine{id: number(part[1]), state: part[2], bubble: number(part[3]), stack: stack})
	}
	if all[0].id != self {
		return nil, fmt.Errorf("%w: goroutine %d has the number %d in a stack dump", ErrRuntime, self, all[0].id)
	}
	return all, nil
}

// number returns 0 for no digits.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func (g goroutine) frames() (frames []runtime.Frame) {
	own, _, _ := strings.Cut(g.stack, "\ncreated by ")
	for _, part := range dumpFrame.FindAllStringSubmatch(own, -1) {
		frames = append(frames, runtime.Frame{Function: part[1], File: part[2], Line: int(number(part[3]))})
	}
	return frames
}

func (g goroutine) createdBy() (function string, parent int64) {
	if part := dumpParent.FindStringSubmatch(g.stack); part != nil {
		return part[1], number(part[2])
	}
	return "", 0
}
