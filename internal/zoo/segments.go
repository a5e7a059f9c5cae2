package zoo

import (
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A segmentedLog is a log in short files. One is removed when its messages are acked,
// and no older file has a message whose ack it holds. The mistake is that recovery
// does not note again which acks a file holds.
type segmentedLog struct {
	q      *queue
	broken bool
	lines  *journal
	files  []*segment
}

type segment struct {
	*journal
	number, records int
	ids, acks       []string
}

const segmentRecords = 6

func segmentName(number int) string { return fmt.Sprintf("segment-%06d", number) }

func (g *segment) note(r record, acksToo bool) {
	if g.records++; acksToo && r.Acked != "" {
		g.acks = append(g.acks, r.Acked)
	}
	for _, m := range r.Messages {
		g.ids = append(g.ids, m.ID)
	}
}

func (s *segmentedLog) open(number int) (err error) {
	g := &segment{number: number}
	// The page cache outlives a kill, so nothing need be written again.
	g.journal, err = recoverJournal(s.q.Disk, segmentName(number), trustsCacheAfterFailedSync, func(r record) {
		g.note(r, !s.broken)
		s.q.apply(r)
	})
	if err == nil {
		s.files = append(s.files, g)
	}
	return err
}

func (s *segmentedLog) needed(i int) bool {
	g := s.files[i]
	return slices.ContainsFunc(s.q.lines, func(l *line) bool {
		return slices.ContainsFunc(l.entries, func(e *entry) bool { return slices.Contains(g.ids, e.ID) })
	}) || slices.ContainsFunc(s.files[:i], func(older *segment) bool {
		return slices.ContainsFunc(g.acks, func(id string) bool { return slices.Contains(older.ids, id) })
	})
}

func (s *segmentedLog) append(r record) error {
	if r.Topic != "" {
		return s.lines.append(r)
	}
	if last := s.files[len(s.files)-1]; last.records >= segmentRecords {
		if err := s.open(last.number + 1); err != nil {
			return err
		}
		for i := 0; i < len(s.files)-1; i++ {
			if !s.needed(i) && s.q.Disk.Remove(segmentName(s.files[i].number)) == nil {
				s.files = slices.Delete(s.files, i, i+1)
				i--
			}
		}
	}
	last := s.files[len(s.files)-1]
	last.note(r, true)
	return last.append(r)
}

// sync does nothing, since the log need only outlive the process.
func (s *segmentedLog) sync() error { return nil }

func openSegmented(setup props.Setup, broken bool) (model.Broker, error) {
	s := &segmentedLog{q: newQueue(setup, design{logged: true}), broken: broken}
	names, err := setup.Disk.List()
	if err == nil {
		s.lines, err = openJournal(setup.Disk, 0, s.q.apply)
	}
	for _, name := range names {
		var number int
		if n, _ := fmt.Sscanf(name, "segment-%d", &number); n == 1 && err == nil {
			err = s.open(number)
		}
	}
	if err == nil && len(s.files) == 0 {
		err = s.open(1)
	}
	if err != nil {
		return nil, err
	}
	s.q.log = s
	return s.q, nil
}
