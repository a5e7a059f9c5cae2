package broker

import (
	"runtime"
	"sync/atomic"
	"time"
)

// gathering decides when a group commit starts. log.mu guards it.
//
// The callers that one sync releases are usually back within microseconds. To
// start the next without them would make each wait for two syncs. So the leader
// gives them a moment: at most half of what a sync takes.
type gathering struct {
	missing  atomic.Int32 // released by the last sync, and not back yet
	began    instant
	patience instant // until when they are awaited
}

const maxGather = 200 * time.Microsecond

// gather needs l.mu, and may release it meanwhile.
func (l *log) gather() {
	switch e := l.env; {
	case e.hook != nil:
		l.mu.Unlock()
		e.hook()
		l.mu.Lock()
	case e.system:
		if until := l.patience; l.missing.Load() > 0 && e.now() < until {
			l.mu.Unlock()
			// No timer is this fine. The count ends the loop where time stands still.
			for spins := 0; spins < 2000 && l.missing.Load() > 0 && e.now() < until; spins++ {
				runtime.Gosched()
			}
			l.mu.Lock()
		}
		l.began = e.now()
	}
}

// disperse wakes those of the followers whom the sync has served, and one more
// to lead the next.
func (l *log) disperse(followers int) {
	l.followers.wake(l.synced.Load(), 0)
	l.missing.Store(int32(1 + followers - len(l.followers.waiting)))
	l.followers.wake(0, 1)
	if l.env.system {
		now := l.env.now()
		l.patience = now + min((now-l.began)/2, maxGather)
	}
}
