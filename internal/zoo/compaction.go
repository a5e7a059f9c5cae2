package zoo

import (
	"errors"
	"io/fs"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// openCompacting opens a queue that starts by replacing its journal with a
// snapshot, if there are acked messages to drop.
//
// The mistake is to go on if the rename cannot be synced, because both files
// say the same. They do only until the next append.
func openCompacting(s props.Setup, broken bool) (model.Broker, error) {
	q, acks := newQueue(s, design{logged: true}), false
	j, err := openJournal(s.Disk, 0, func(r record) {
		acks = acks || r.Acked != ""
		q.apply(r)
	})
	if err == nil && acks {
		if j, err = compact(q); err == nil {
			if err = s.Disk.SyncDir(); broken {
				err = nil
			}
		}
	}
	if err != nil {
		return nil, err
	}
	q.log = j
	return q, nil
}

// compact writes what q holds to a new journal, and renames that over the old.
func compact(q *queue) (*journal, error) {
	const temporary = journalName + ".new"
	if err := q.Disk.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := q.Disk.Create(temporary)
	if err != nil {
		return nil, err
	}
	j := &journal{file: file}
	for _, l := range q.lines {
		r := record{Line: l.name, Topic: l.topic}
		for _, e := range l.entries {
			r.Messages = append(r.Messages, e.Message)
		}
		if err := j.append(r); err != nil {
			return nil, err
		}
	}
	if err := j.sync(); err != nil {
		return nil, err
	}
	return j, q.Disk.Rename(temporary, journalName)
}
