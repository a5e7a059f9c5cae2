package zoo

import (
	"strconv"
	"strings"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

const (
	sequenceBlock = 3
	// reservedPrefix starts the Line of a record that reserves a block.
	reservedPrefix = "reserved below "
)

// A numberedStore is a key-value log that files each publish under a number. It
// reserves numbers on disk, a block at a time, and starts above the last block.
// The mistake is to raise its limit before the reservation is stored. If that
// fails, the numbers are used again after a restart, and at the next restart
// the later publish replaces the earlier.
type numberedStore struct {
	*journal
	broken      bool
	next, limit int
}

func openNumbered(s props.Setup, broken bool) (model.Broker, error) {
	store := &numberedStore{broken: broken}
	var records []record
	latest := map[string]int{}
	var err error
	store.journal, err = openJournal(s.Disk, 0, func(r record) {
		if limit, ok := strings.CutPrefix(r.Line, reservedPrefix); ok {
			store.limit, _ = strconv.Atoi(limit)
			return
		}
		if len(r.Messages) > 0 {
			latest[r.Line] = len(records)
		}
		records = append(records, r)
	})
	if err != nil {
		return nil, err
	}
	q := newQueue(s, design{logged: true})
	for i, r := range records {
		if len(r.Messages) == 0 {
			q.apply(r)
		} else if latest[r.Line] == i {
			q.apply(record{Messages: r.Messages})
		}
	}
	store.next, q.log = store.limit, store
	if err := store.reserve(); err != nil {
		return nil, err
	}
	return q, nil
}

func (s *numberedStore) reserve() error {
	limit := s.limit + sequenceBlock
	if s.broken {
		s.limit = limit
	}
	if err := s.journal.append(record{Line: reservedPrefix + strconv.Itoa(limit)}); err != nil {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	s.limit = limit
	return nil
}

// append keeps the number of a publish in its Line.
func (s *numberedStore) append(r record) error {
	if len(r.Messages) > 0 {
		if s.next == s.limit {
			if err := s.reserve(); err != nil {
				return err
			}
		}
		r.Line = strconv.Itoa(s.next)
		s.next++
	}
	return s.journal.append(r)
}
