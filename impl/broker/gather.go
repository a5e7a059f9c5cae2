package broker

import (
	"runtime"
	"sync/atomic"
	"time"
)

// gathering decides when a group commit starts. log.mu guards it.
//
// The eager callers that one sync releases are back within microseconds. To
// start the next without them would make each wait for two syncs. So the first
// to come gives the others a moment, at most half of what a sync takes, and the
// last to come leads.
type gathering struct {
	gatherer bool         // a caller is waiting for the missing
	missing  atomic.Int32 // released by the last sync, and not back yet
	aboard   int32        // eager callers whom the sync under way will release
	boarding int32        // and the next
	began    instant
	patience instant // until when the missing are awaited
}

const maxGather = 200 * time.Microsecond

func (l *log) arrive(pos int64) {
	if l.syncing && pos <= l.start {
		l.aboard++
	} else {
		l.boarding++
	}
	if l.missing.Load() > 0 {
		l.missing.Add(-1)
	}
}

// gather needs l.mu, and may release it meanwhile.
func (l *log) gather() {
	e, until := l.env, l.patience
	awaited := func() bool { return e.system && l.missing.Load() > 0 && e.now() < until }
	if e.hook == nil && !awaited() {
		return
	}
	l.gatherer = true
	l.mu.Unlock()
	e.yield()
	// No timer is this fine. The count ends the loop where time stands still.
	for spins := 0; spins < 2000 && awaited(); spins++ {
		runtime.Gosched()
	}
	l.mu.Lock()
	l.gatherer = false
}

func (l *log) depart() {
	l.aboard, l.boarding = l.boarding, 0
	l.missing.Store(0)
	if l.env.system {
		l.began = l.env.now()
	}
}

func (l *log) disperse() {
	l.missing.Store(l.aboard)
	if l.env.system {
		now := l.env.now()
		l.patience = now + min((now-l.began)/2, maxGather)
	}
}
