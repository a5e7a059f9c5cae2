package history

import (
	"container/heap"
	"context"
	"fmt"
	"io"
	"iter"
	"runtime"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Source is one history file or a service's log, plain or compressed with
// gzip. Objects without an op are skipped, and so are those with an unknown op,
// fields of their own and no field of an event. Any other line that is no event
// is an error, whose text names the flag of ackward check that sets a field below.
type Source struct {
	// Name is what errors and places call it.
	Name   string
	Reader io.Reader

	// SkipOps are the service's own ops. Their lines are skipped whatever their
	// fields. An op of the format is never skipped.
	SkipOps []string
	// SkipText skips lines of plain text, such as a stack trace, but none that
	// may hold a piece of a JSON object.
	SkipText bool
	// TimeField names the field that holds a line's time. If it is empty, those
	// of common loggers are tried.
	TimeField string
	// Zone is that of times which name none. If it is nil, they are errors.
	Zone *time.Location
}

// A Line is an event and where it was read.
type Line struct {
	model.Event
	// Time is read only when several sources are merged.
	Time time.Time
	// Source is an index into the sources, and Number counts from 1.
	Source, Number int
}

// An Error says which line could not be read, and why.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.File == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Read returns the events of one history file. Bad input gives an [*Error].
func Read(r io.Reader) ([]model.Event, error) {
	var events []model.Event
	for line, err := range Scan(context.Background(), Source{Reader: r}) {
		if err != nil {
			return nil, err
		}
		events = append(events, line.Event)
	}
	return events, nil
}

// Scan yields the events of sources, merged by time if there are several, and
// ends at the first error: an [*Error], or that of ctx. Each source's lines keep
// their order whatever their times. It decodes on all cores.
//
// The Line is valid until the next one. Its strings stay valid, but share
// memory with their neighbours: clone those that are to be kept for long.
func Scan(ctx context.Context, sources ...Source) iter.Seq2[*Line, error] {
	return scan(ctx, sources, make([]tally, len(sources)))
}

// scan keeps a tally for each source, which is never behind the lines it yields.
func scan(ctx context.Context, sources []Source, tallies []tally) iter.Seq2[*Line, error] {
	return func(yield func(*Line, error) bool) {
		const maxAhead = 32
		ahead := max(1, min(4*runtime.GOMAXPROCS(0), maxAhead)/max(1, len(sources)))
		var heads merge
		for i, source := range sources {
			s := &stream{source: source, index: i, tally: &tallies[i], timed: len(sources) > 1, ahead: ahead}
			defer s.wait()
			line, err := s.line(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			if line != nil {
				heap.Push(&heads, head{s, line})
			}
		}
		for len(heads) > 0 && yield(heads[0].line, nil) {
			line, err := heads[0].stream.line(ctx)
			switch heads[0].line = line; {
			case err != nil:
				yield(nil, err)
				return
			case line == nil:
				heap.Pop(&heads)
			case len(heads) > 1:
				heap.Fix(&heads, 0)
			}
		}
	}
}

// A merge is a heap of streams, by the time of their next lines.
type merge []head

type head struct {
	stream *stream
	line   *Line
}

func (m merge) Len() int      { return len(m) }
func (m merge) Swap(i, j int) { m[i], m[j] = m[j], m[i] }
func (m *merge) Push(h any)   { *m = append(*m, h.(head)) }
func (m *merge) Pop() any     { *m = (*m)[:len(*m)-1]; return nil }

// Less breaks a tie by op, so that with a coarse clock a publish still comes
// before its delivery, and drained after both.
func (m merge) Less(i, j int) bool {
	a, b := m[i].line, m[j].line
	if order := a.Time.Compare(b.Time); order != 0 {
		return order < 0
	}
	return a.Op < b.Op || a.Op == b.Op && a.Source < b.Source
}
