package zoo

import (
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// The marks that end a batch, as the Line of a record with nothing else.
const (
	commitMark = "commit"
	abortMark  = "abort"
)

// A markedLog writes a batch as a record for each message, and then a mark that
// commits or aborts them. The mistake is to shrug off an abort mark that could
// not be written: recovery then counts the refused messages into the next batch.
type markedLog struct {
	*journal
	broken bool
	// unended says that the log has messages with no mark after them.
	unended bool
}

func openMarked(s props.Setup, broken bool) (model.Broker, error) {
	q := newQueue(s, design{logged: true})
	var pending []model.Message
	j, err := openJournal(s.Disk, 0, func(r record) {
		switch {
		case len(r.Messages) > 0:
			pending = append(pending, r.Messages...)
		case r.Topic != "" || r.Acked != "":
			q.apply(r)
		case r.Line == commitMark:
			q.apply(record{Messages: pending})
			pending = nil
		case r.Line == abortMark:
			pending = nil
		}
	})
	if err != nil {
		return nil, err
	}
	q.log = &markedLog{j, broken, len(pending) > 0}
	return q, nil
}

func (l *markedLog) append(r record) error {
	if len(r.Messages) == 0 {
		return l.journal.append(r)
	}
	if err := l.end(abortMark); err != nil {
		return err
	}
	err := l.write(r.Messages)
	if err != nil && l.end(abortMark) != nil && l.broken {
		l.unended = false
	}
	return err
}

func (l *markedLog) write(msgs []model.Message) error {
	for i := range msgs {
		if err := l.journal.append(record{Messages: msgs[i : i+1]}); err != nil {
			return err
		}
		l.unended = true
	}
	return l.end(commitMark)
}

// end writes a mark, if there are messages that lack one.
func (l *markedLog) end(mark string) error {
	if !l.unended {
		return nil
	}
	err := l.journal.append(record{Line: mark})
	l.unended = err != nil
	return err
}
