package history

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the length in bytes past which a line is refused.
const MaxLine = 16 << 20

// chunkSize is long enough to be worth a goroutine, and short enough that its
// events are still in the processor's cache when they are checked.
const chunkSize = 128 << 10

var errLongLine = fmt.Errorf("the line is longer than the limit of %d MiB", MaxLine>>20)

// A stream yields the lines of one source. It reads on the caller's goroutine,
// a few chunks ahead, and decodes each chunk on a goroutine of its own.
type stream struct {
	source Source
	index  int
	timed  bool
	ahead  int // chunks
	tally  *tally

	text    io.Reader
	rest    []byte // the start of a line that the last chunk did not finish
	ended   bool
	queue   []*chunk
	current *chunk
	next    int // in current
	spare   [][]Line
	before  int // lines in the chunks before current
}

type chunk struct {
	lines []Line // numbered from the chunk's start
	count int    // of lines, with those that are blank, skipped or bad
	err   error  // in the last line counted
	tally tally
	done  chan struct{}
}

// A tally is what lines have shown about their source.
type tally struct {
	skipped int
	unit    time.Duration // the finest of their times, or 0 if none was read
	logged  bool          // a line was skipped, or had a time in a logger's spelling
}

func (t *tally) add(other tally) {
	t.skipped += other.skipped
	t.unit = min(cmp.Or(t.unit, other.unit), cmp.Or(other.unit, t.unit))
	t.logged = t.logged || other.logged
}

// line returns the next line, which is valid until the next call, or nil at the
// end.
func (s *stream) line(ctx context.Context) (*Line, error) {
	for s.current == nil || s.next == len(s.current.lines) {
		if c := s.current; c != nil {
			if s.before += c.count; c.err != nil {
				return nil, &Error{File: s.source.Name, Line: s.before, Err: c.err}
			}
			s.spare, s.current = append(s.spare, c.lines[:0]), nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for !s.ended && len(s.queue) < s.ahead {
			s.startChunk()
		}
		if len(s.queue) == 0 {
			return nil, nil
		}
		s.current, s.queue, s.next = s.queue[0], s.queue[1:], 0
		<-s.current.done
		s.tally.add(s.current.tally)
	}
	line := &s.current.lines[s.next]
	s.next++
	line.Source, line.Number = s.index, s.before+line.Number
	return line, nil
}

// wait lets the goroutines of a stream that is given up finish.
func (s *stream) wait() {
	for _, c := range s.queue {
		<-c.done
	}
}

func (s *stream) startChunk() {
	text, err := s.readLines()
	s.ended = err != nil
	c := &chunk{done: make(chan struct{})}
	if n := len(s.spare); n > 0 {
		c.lines, s.spare = s.spare[n-1], s.spare[:n-1]
	}
	s.queue = append(s.queue, c)
	go func() {
		defer close(c.done)
		c.decode(text, &s.source, s.timed)
		if c.err == nil && err != nil && err != io.EOF { //nolint:errorlint // a reader ends with io.EOF itself
			c.count, c.err = c.count+1, err
		}
	}()
}

// readLines returns whole lines in memory that is never reused. With an error
// they are the lines before it.
func (s *stream) readLines() (_ []byte, err error) {
	if s.text == nil {
		if s.text, err = asText(s.source.Reader); err != nil {
			return nil, err
		}
	}
	buf := s.rest
	for {
		from := len(buf)
		buf = append(make([]byte, 0, min(max(chunkSize, 2*from), MaxLine+1)), buf...)
		for len(buf) < cap(buf) && err == nil {
			var n int
			n, err = s.text.Read(buf[len(buf):cap(buf)])
			buf = buf[:len(buf)+n]
		}
		end := bytes.LastIndexByte(buf, '\n') + 1
		switch {
		case len(buf)-end > MaxLine:
			return nil, errLongLine
		case err == io.EOF: //nolint:errorlint // a reader ends with io.EOF itself
			return buf, err
		case errors.Is(err, io.ErrUnexpectedEOF):
			return buf[:end], fmt.Errorf("the file is cut off: %w", err)
		case err != nil || end > 0:
			s.rest = buf[end:]
			return buf[:end], err
		}
	}
}

// asText undoes gzip and, where a byte-order mark announces it, UTF-16.
func asText(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r = buffered; string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("read the gzip header: %w", err)
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

func (c *chunk) decode(text []byte, source *Source, timed bool) {
	d := decoder{source: source, timed: timed}
	defer func() { c.tally = d.tally }()
	for line := range bytes.Lines(text) {
		c.count++
		if line[0] != '{' {
			// Files that were joined with cat have a byte-order mark each.
			if line = bytes.TrimPrefix(line, []byte("\ufeff")); len(bytes.TrimSpace(line)) == 0 {
				continue
			}
		}
		c.lines = append(c.lines, Line{Number: c.count})
		if err := d.decode(line, &c.lines[len(c.lines)-1]); err != nil {
			if c.lines = c.lines[:len(c.lines)-1]; !errors.Is(err, errSkipped) {
				c.err = err
				return
			}
			d.tally.add(tally{skipped: 1, logged: true})
		}
	}
}
