package zoo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const mirrorCount = 3

// A mirror is one copy of the journal, with what it held at the start.
type mirror struct {
	*journal
	records []record
}

// A mirrorSet writes to each copy that has not failed since the start.
type mirrorSet struct{ inSync []*mirror }

func (s *mirrorSet) each(do func(*mirror) error) error {
	if s.inSync = slices.DeleteFunc(s.inSync, func(m *mirror) bool { return do(m) != nil }); len(s.inSync) == 0 {
		return errors.New("no mirror is left")
	}
	return nil
}

func (s *mirrorSet) append(r record) error {
	return s.each(func(m *mirror) error { return m.append(r) })
}

func (s *mirrorSet) sync() error { return s.each((*mirror).sync) }

func (m *mirror) catchUp(records []record) error {
	if len(m.records) == len(records) {
		return nil
	}
	for _, r := range records[len(m.records):] {
		if err := m.append(r); err != nil {
			return err
		}
	}
	return m.sync()
}

// openMirrored brings every mirror up to the longest. The mistake is to start
// with whichever mirrors open, though those may all have fallen behind.
func openMirrored(s props.Setup, broken bool) (model.Broker, error) {
	set := new(mirrorSet)
	var longest []record
	for i := range mirrorCount {
		m := new(mirror)
		var err error
		m.journal, err = recoverJournal(s.Disk, fmt.Sprint("mirror-", i), 0, func(r record) { m.records = append(m.records, r) })
		if err != nil {
			continue
		}
		if set.inSync = append(set.inSync, m); len(m.records) > len(longest) {
			longest = m.records
		}
	}
	if err := errors.Join(s.Disk.SyncDir(), set.each(func(m *mirror) error { return m.catchUp(longest) })); err != nil {
		return nil, err
	}
	if len(set.inSync) < mirrorCount && !broken {
		return nil, errors.New("a mirror is missing")
	}
	q := newQueue(s, design{logged: true})
	q.log = set
	for _, r := range longest {
		q.apply(r)
	}
	return q, nil
}
