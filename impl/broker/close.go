package broker

import (
	"cmp"
	"context"
	"io/fs"
)

// closeLog waits for the calls under way, and leaves a state file that vouches
// for the whole log: after that, nothing in it can pass for a torn tail.
func (b *Broker) closeLog() error {
	l, ctx := b.log, context.Background()
	l.mu.Lock()
	for l.compacting {
		_ = l.finished.wait(ctx, l.env, &l.mu, struct{}{}) // fails only with its context
	}
	if l.failure() == nil && (l.end() != l.opened || l.replayFrom != l.opened) {
		if b.compactLocked() != nil && l.hasReserve() {
			_ = b.squeezeLocked() // the log is complete without either
		}
	}
	l.compacting = true // for good
	l.mu.Unlock()
	err := cmp.Or(l.commit(ctx, l.position(), false), l.failure())

	l.mu.Lock()
	defer l.mu.Unlock()
	for l.syncing {
		_ = l.followers.wait(ctx, l.env, &l.mu, 0)
	}
	_ = l.stop(fs.ErrClosed)
	l.finished.wakeAll()
	return cmp.Or(err, l.closeFiles())
}

func (l *log) closeFiles() error {
	var err error
	for _, s := range l.segments {
		err = cmp.Or(err, s.file.Close())
	}
	if l.reserveFile != nil {
		_ = l.reserveFile.Close() // only zeros
	}
	if l.release != nil {
		err = cmp.Or(err, l.release())
	}
	return err
}
