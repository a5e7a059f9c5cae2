package chaos

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Move is one departure from the default run: at the Nth step of kind Op,
// counted from 1, Actor meets Fault.
type Move struct {
	Actor string
	Op    Op
	Nth   int
	Fault Fault
	// Arg picks among the fault's variants, such as which writes a power loss
	// keeps. 0 is the plainest.
	Arg uint32
}

// String returns the move as a schedule holds it:
//
//	ack-lost at warehouse/1 ack 1
func (m Move) String() string {
	actor := m.Actor
	if !plainName.MatchString(actor) {
		actor = strconv.Quote(actor)
	}
	text := fmt.Sprintf("%s at %s %s %d", m.Fault, actor, m.Op, m.Nth)
	if m.Arg != 0 {
		text += fmt.Sprintf(" variant %d", m.Arg)
	}
	return text
}

var (
	plainName = regexp.MustCompile(`^[!#-~]+$`)
	moveLine  = regexp.MustCompile(`^(\S+)\s+at\s+("(?:[^"\\]|\\.)*"|\S+)\s+(\S+)\s+([1-9]\d{0,8})(?:\s+variant\s+(\d+))?$`)
)

// ParseMove reads what [Move.String] writes.
func ParseMove(text string) (Move, error) {
	part := moveLine.FindStringSubmatch(strings.TrimSpace(text))
	if part == nil {
		return Move{}, fmt.Errorf("%.60q is not a move such as %q", text, "ack-lost at warehouse/1 ack 1")
	}
	m := Move{Actor: part[2]}
	err := m.Fault.UnmarshalText([]byte(part[1]))
	if err != nil {
		return Move{}, err
	}
	if m.Op, err = parseOp(part[3]); err != nil {
		return Move{}, err
	}
	if m.Actor[0] == '"' {
		if m.Actor, err = strconv.Unquote(m.Actor); err != nil {
			return Move{}, fmt.Errorf("actor %.60s: %w", part[2], err)
		}
	}
	m.Nth, _ = strconv.Atoi(part[4]) // the pattern admits nine digits at most
	if part[5] != "" {
		arg, err := strconv.ParseUint(part[5], 10, 32)
		if err != nil {
			return Move{}, fmt.Errorf("variant: %w", err)
		}
		m.Arg = uint32(arg)
	}
	return m, nil
}

// A Schedule is everything needed to repeat a simulated run. As text:
//
//	ackward schedule 1
//	target memory
//	input {"messages":2}
//	pause at orders/1 ack 1
//	ack-lost at orders/2 ack 1
//	end
//
// Blank lines, and lines that start with #, are ignored. The last line keeps a
// file that was cut short from passing for a harmless schedule.
type Schedule struct {
	// Target names what was run.
	Target string
	// Input is the workload, as one line that the target understands.
	Input string
	Moves []Move
}

const (
	scheduleMagic   = "ackward schedule"
	scheduleVersion = "1"
	maxScheduleSize = 16 << 20
)

// String returns the schedule as text that [ReadSchedule] reads.
func (s Schedule) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s\ntarget %s\ninput %s\n", scheduleMagic, scheduleVersion, s.Target, s.Input)
	for _, m := range s.Moves {
		fmt.Fprintln(&b, m)
	}
	b.WriteString("end\n")
	return b.String()
}

// ReadSchedule reads a schedule of at most 16 MiB.
func ReadSchedule(r io.Reader) (Schedule, error) {
	limited := &io.LimitedReader{R: r, N: maxScheduleSize}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, 2*maxScheduleSize)
	var p scheduleParser
	for n := 1; lines.Scan() && limited.N > 0; n++ {
		if err := p.line(strings.TrimSpace(lines.Text())); err != nil {
			return Schedule{}, fmt.Errorf("line %d: %w", n, err)
		}
	}
	switch {
	case lines.Err() != nil:
		return Schedule{}, lines.Err()
	case limited.N == 0:
		return Schedule{}, errors.New("a schedule may not exceed 16 MiB")
	case !p.begun:
		return Schedule{}, errors.New("the schedule is empty")
	case !p.ended:
		return Schedule{}, errors.New(`the schedule is cut short: it has no "end" line`)
	}
	return p.Schedule, nil
}

type scheduleParser struct {
	Schedule
	begun, ended bool
}

func (p *scheduleParser) line(text string) error {
	if text == "" || text[0] == '#' {
		return nil
	}
	word := strings.Fields(text)[0]
	rest := strings.TrimSpace(text[len(word):])
	switch {
	case !p.begun:
		version, ok := strings.CutPrefix(text, scheduleMagic)
		if !ok {
			return fmt.Errorf("not a schedule: it does not start with %q", scheduleMagic)
		}
		if version = strings.TrimSpace(version); version != scheduleVersion {
			return fmt.Errorf("schedule format %.20q is unknown; this build reads format %s", version, scheduleVersion)
		}
		p.begun = true
	case p.ended:
		return errors.New(`text after the "end" line`)
	case text == "end":
		p.ended = true
	case word == "target" && p.Target == "":
		p.Target = rest
	case word == "input" && p.Input == "":
		p.Input = rest
	default:
		m, err := ParseMove(text)
		if err != nil {
			return err
		}
		p.Moves = append(p.Moves, m)
	}
	return nil
}
