package zoo

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A rewriter shortens its journal while it serves: it writes a snapshot, and then
// the records that came meanwhile. The mistake is that a second try starts with no
// such records, though it writes the same snapshot.
type rewriter struct {
	*queue
	broken bool

	journal   *journal
	meanwhile []record
	rewriting bool
	records   int
}

const rewriteAfter = 4

func openRewriter(s props.Setup, broken bool) (model.Broker, error) {
	w := &rewriter{queue: newQueue(s, design{logged: true}), broken: broken}
	var err error
	if w.journal, err = openJournal(s.Disk, 0, w.apply); err != nil {
		return nil, err
	}
	w.log = w
	return w, nil
}

func (w *rewriter) append(r record) error {
	err := w.journal.append(r)
	if w.records++; err == nil && w.rewriting {
		w.meanwhile = append(w.meanwhile, r)
	}
	return err
}

func (w *rewriter) sync() error { return w.journal.sync() }

func (w *rewriter) Publish(_ context.Context, msgs ...model.Message) error {
	err := w.store(msgs)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil || w.rewriting || w.records < rewriteAfter {
		return err
	}
	var snapshot []record
	for _, l := range w.lines {
		r := record{Line: l.name, Topic: l.topic}
		for _, e := range l.entries {
			r.Messages = append(r.Messages, e.Message)
		}
		snapshot = append(snapshot, r)
	}
	w.rewriting = true
	for range 2 {
		if w.yieldUnlocked(); w.journal.stopped != nil || w.replace(slices.Concat(snapshot, w.meanwhile)) == nil {
			break
		}
		if w.broken {
			w.meanwhile = nil
		}
	}
	w.rewriting, w.meanwhile, w.records = false, nil, 0
	return nil
}

func (w *rewriter) replace(records []record) error {
	const temporary = journalName + ".new"
	if err := w.Disk.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := w.Disk.Create(temporary)
	j := &journal{file: file}
	for i := 0; i < len(records) && err == nil; i++ {
		err = j.append(records[i])
	}
	if err == nil {
		err = j.sync()
	}
	if err == nil {
		err = w.Disk.Rename(temporary, journalName)
	}
	if err == nil {
		w.journal, j.stopped = j, w.Disk.SyncDir()
	}
	return err
}
