package servicecheck

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"

	"github.com/ackward-dev/ackward/internal/engine"
)

var (
	// ownDir is this module's folder and goDir the standard library's, as the
	// compiler wrote them.
	ownDir = path.Dir(path.Dir(path.Dir(fileOf(prefixed)))) + "/"
	goDir  = strings.TrimSuffix(fileOf(strings.Cut), "strings/strings.go")
)

func fileOf(f any) string {
	fn := runtime.FuncForPC(reflect.ValueOf(f).Pointer())
	file, _ := fn.FileLine(fn.Entry())
	return file
}

// ownership ranks a file by how likely it is to be the user's: 0 for the
// harness and the standard library, 1 for a library, 2 for the rest.
func ownership(file string) int {
	rest, ours := strings.CutPrefix(file, ownDir)
	top, _, _ := strings.Cut(strings.TrimPrefix(file, goDir), "/")
	switch {
	case strings.HasSuffix(file, "_test.go"):
		return 2
	case ours && (strings.HasPrefix(rest, "chaos/") || strings.HasPrefix(rest, "internal/engine/") || strings.HasPrefix(rest, "props/") || strings.HasPrefix(rest, "internal/servicecheck/") || strings.HasPrefix(rest, "internal/seam/")):
		return 0
	case ours && strings.HasPrefix(rest, "impl/"), !ours && (strings.Contains(file, "@v") || strings.Contains(file, "/vendor/")):
		return 1
	case !ours && strings.HasPrefix(file, goDir) && !strings.Contains(top, "."):
		return 0
	}
	return 2
}

// A site picks, from the frames of a stack, the innermost that is most the user's.
type site struct {
	rank  int
	place string
}

func (s *site) add(file string, line any) {
	if rank := ownership(file); rank > s.rank {
		s.rank, s.place = rank, fmt.Sprint(path.Base(file), ":", line)
	}
}

// callSite returns the place in the user's code that led to this call.
func callSite() string {
	var pcs [64]uintptr
	var s site
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		s.add(frame.File, frame.Line)
	}
	return s.place
}

// waitSite returns the place in the user's code at which a goroutine is blocked.
func waitSite(goroutine int64) string {
	var s site
	for _, frame := range engine.Frames(goroutine) {
		s.add(frame.File, frame.Line)
	}
	return s.place
}
