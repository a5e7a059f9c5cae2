package engine

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// panicked reports the panic that the caller has just recovered.
func (r *Run) panicked(actor string, p any) {
	err := fmt.Errorf("%s panicked: %v", actor, p)
	finding := model.Event{Op: model.OpFinding, By: actor, Note: &model.Note{Kind: model.Panic, Text: err.Error() + panicSite()}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken = true; r.ctx.Err() != nil {
		r.trace.LatePanic = cmp.Or(r.trace.LatePanic, &finding)
		return
	}
	r.trace.History = append(r.trace.History, finding)
	r.trace.Err = cmp.Or(r.trace.Err, err)
}

// panicSite lists the innermost calls that led to a panic. A stack dump would
// do, but its addresses would make every telling of one failure differ.
func panicSite() string {
	const depth = 6
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(4, pcs)]) // Callers, panicSite, panicked, the deferred function
	var b strings.Builder
	for n := 0; n < depth; {
		frame, more := frames.Next()
		if !more || strings.HasSuffix(frame.Function, "engine.(*Actor).main") {
			break
		}
		if !strings.HasPrefix(frame.Function, "runtime.") {
			fmt.Fprintf(&b, "\nin %s, at %s:%d", path.Base(frame.Function), path.Base(frame.File), frame.Line)
			n++
		}
	}
	return b.String()
}
