package broker

import (
	"encoding/binary"
	"fmt"
)

// The state file says where the subscriptions stood at one log position, and
// which files the log consists of. It is replaced in one step.
//
//	"ackward\n" | version, 4 bytes | fields | CRC-32C of all before, 4 bytes
//
// The fields are varints and strings, as in records:
//
//	position: the log is replayed from here
//	the last subscription's number
//	count of ids to dedup; for each, oldest first: topic (empty: as before), id
//	count of subscriptions; for each:
//		number, topic, name
//		from: it is owed every message of its topic from this position on
//		a string of the positions before that which it is owed, as differences
//		a string of records for those that have been delivered or are dead
//	durable: the log was synced up to here
//	the number of this compaction
//	count of files; for each: base, pack
//
// The files that follow the last one listed are found by its seal.
const (
	stateName    = "state"
	newStateName = "state.new"
	stateMagic   = "ackward\n"
	stateHeader  = len(stateMagic) + 4
)

// A log has the first format version until it is to hold its first annex, so
// that older builds can open it for as long as they can read it.
const firstVersion, annexVersion = 1, 2

type state struct {
	pos         int64
	lastID      uint64
	subs        []subState
	durable     int64
	compactions int64
	files       []segmentID
}

type subState struct {
	id            uint64
	topic, name   string
	from          int64
	owed, changes []byte
}

// startState encodes the fields that must be read at the position itself.
func startState(p []byte, version uint32, pos int64, lastID uint64, seen *window) []byte {
	p = binary.LittleEndian.AppendUint32(append(p, stateMagic...), version)
	p = appendNumber(appendNumber(appendNumber(p, pos), lastID), int(seen.count))
	var last *topicName
	for t, id := range seen.all() {
		if t == last {
			p = append(p, 0)
		} else {
			p, last = appendString(p, t.name), t
		}
		p = appendString(p, id)
	}
	return p
}

func finishState(p []byte, st *state) []byte {
	p = appendNumber(p, len(st.subs))
	for _, s := range st.subs {
		p = appendString(appendString(appendNumber(p, s.id), s.topic), s.name)
		p = appendString(appendString(appendNumber(p, s.from), s.owed), s.changes)
	}
	p = appendNumber(appendNumber(appendNumber(p, st.durable), st.compactions), len(st.files))
	for _, f := range st.files {
		p = appendNumber(appendNumber(p, f.base), f.pack)
	}
	return binary.LittleEndian.AppendUint32(p, checksum(p))
}

// parseState decodes a state file into r.state, and adds its ids to the window.
func (r *replay) parseState(p []byte) error {
	end := len(p) - 4
	if end < stateHeader || string(p[:len(stateMagic)]) != stateMagic {
		return damaged(stateName, 0, "it does not begin like a state file")
	}
	version, intact := binary.LittleEndian.Uint32(p[len(stateMagic):]), binary.LittleEndian.Uint32(p[end:]) == checksum(p[:end])
	switch known := version == firstVersion || version == annexVersion; {
	case !known && intact:
		return fmt.Errorf("%s: %w %d: this build reads versions up to %d", stateName, ErrVersion, version, annexVersion)
	case !known:
		return fmt.Errorf("%w %d, or %w", ErrVersion, version, damaged(stateName, int64(len(stateMagic)), "the file does not match its checksum"))
	case !intact:
		return damaged(stateName, 0, "the file does not match its checksum")
	}

	r.broker.log.version.Store(version)
	d := decoder{rest: p[stateHeader:end]}
	count := func() int64 { return d.number(int64(len(d.rest))) }
	st := &r.state
	st.pos, st.lastID = d.position(), uint64(d.position())
	var t *topicName
	for n := count(); n > 0 && !d.bad; n-- {
		if name := d.bytes(MaxName); len(name) > 0 || t == nil {
			t = r.topic(name).topicName
		}
		r.broker.seen.add(t, r.names.keep(d.bytes(MaxName)))
	}
	for n := count(); n > 0 && !d.bad; n-- {
		st.subs = append(st.subs, subState{
			id: uint64(d.position()), topic: r.topic(d.name()).name, name: r.names.keep(d.name()),
			from: d.position(), owed: d.bytes(maxPosition), changes: d.bytes(maxPosition),
		})
	}
	st.durable, st.compactions = d.position(), d.position()
	for n, floor := count(), int64(0); n > 0 && !d.bad; n-- {
		f := segmentID{d.position(), d.position()}
		if f.base < floor || n == 1 && f.pack != 0 {
			d.fail()
		}
		st.files, floor = append(st.files, f), f.base+1
	}
	if d.bad || len(d.rest) > 0 || len(st.files) == 0 {
		return damaged(stateName, int64(stateHeader), "the fields are malformed")
	}
	return nil
}

// writeState installs a state file. An error before that leaves the old one in
// force. After a failed sync or rename nobody knows which is, so the log stops.
func (l *log) writeState(content []byte) error {
	f, err := l.disk.Create(newStateName)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(content, 0); err == nil {
		err = l.must(f.Sync())
	}
	_ = f.Close() // synced, or not wanted
	if err != nil {
		l.discard(newStateName)
		return err
	}
	l.env.yield()
	// The files that it names must be there before it is.
	if err := l.must(l.disk.SyncDir()); err != nil {
		return err
	}
	if err := l.must(l.disk.Rename(newStateName, stateName)); err != nil {
		return err
	}
	l.env.yield()
	return l.must(l.disk.SyncDir())
}

// must stops the log if err is not nil.
func (l *log) must(err error) error {
	if err != nil {
		return l.stop(err)
	}
	return nil
}
