package host

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/internal/engine"
)

var (
	// ownDir is this module's folder and goDir the standard library's, as the
	// compiler wrote them.
	ownDir = strings.TrimSuffix(path.Dir(fileOf(prefixed)), "internal/service/host")
	goDir  = strings.TrimSuffix(fileOf(strings.Cut), "strings/strings.go")

	harnessDirs = []string{"chaos/", "props/", "internal/engine/", "internal/service/", "internal/seam/"}
)

func fileOf(f any) string {
	fn := runtime.FuncForPC(reflect.ValueOf(f).Pointer())
	file, _ := fn.FileLine(fn.Entry())
	return file
}

// ownership ranks a frame by how likely it is to be the caller's: 0 for the harness,
// the standard library and the client that is called, 1 for another library, 2 for the rest.
func ownership(frame runtime.Frame, client string) int {
	file := frame.File
	rest, ours := strings.CutPrefix(file, ownDir)
	top, _, _ := strings.Cut(strings.TrimPrefix(file, goDir), "/")
	within, inClient := strings.CutPrefix(frame.Function, client)
	switch {
	case strings.HasSuffix(file, "_test.go"):
		return 2
	case client != "" && inClient && strings.IndexAny(within, "./") == 0,
		ours && slices.ContainsFunc(harnessDirs, func(dir string) bool { return strings.HasPrefix(rest, dir) }):
		return 0
	case ours && strings.HasPrefix(rest, "impl/"), !ours && (strings.Contains(file, "@v") || strings.Contains(file, "/vendor/")):
		return 1
	case !ours && strings.HasPrefix(file, goDir) && !strings.Contains(top, "."):
		return 0
	}
	return 2
}

// placeIn returns the innermost of the frames that is most the caller's.
func placeIn(frames []runtime.Frame, client string) (place string) {
	best := 0
	for _, frame := range frames {
		if rank := ownership(frame, client); rank > best {
			best, place = rank, fmt.Sprint(path.Base(frame.File), ":", frame.Line)
		}
	}
	return place
}

// callSite returns the place in the user's code that led to this call, through the client with that import path.
func callSite(client string) string {
	var pcs [128]uintptr
	var all []runtime.Frame
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.File, ownDir+"internal/engine/") {
			break // what lies beyond has only started the goroutine
		}
		all = append(all, frame)
	}
	return placeIn(all, client)
}

// waitSite returns the place in the user's code at which a goroutine is blocked.
func waitSite(goroutine int64) string { return placeIn(engine.Frames(goroutine), "") }
