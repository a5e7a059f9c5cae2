package broker

import "errors"

// sparse reports whether copying what is needed would halve s.
func (s *segment) sparse(weight int64) bool {
	if s.pack != 0 {
		weight += frameSize(0) // or a tiny pack would be copied for ever
	}
	return 2*weight <= s.size
}

// repack returns the files that should stand for segments, of which the last
// is the active one and stays.
func (l *log) repack(segments []*segment, weights []int64, live *liveness, number int64) []*segment {
	last := len(segments) - 1
	var kept, group []*segment
	var groupWeight int64
	var content []byte
	flush := func() {
		if len(group) > 1 || len(group) == 1 && group[0].sparse(groupWeight) {
			// Without room for a pack, the files that it would replace stay.
			if pack, err := l.pack(group, live, number, &content); err == nil {
				group = append(group[:0], pack)
			} else if errors.Is(err, ErrDamaged) {
				_ = l.stop(err) // the next call reports it
			}
		}
		kept, group, groupWeight = append(kept, group...), group[:0], 0
	}
	for i, weight := range weights[:last] {
		switch s := segments[i]; {
		case weight == 0:
		case s.sparse(weight) || s.size < l.segmentSize/4:
			if group, groupWeight = append(group, s), groupWeight+weight; groupWeight >= l.segmentSize/2 {
				flush()
			}
		default:
			flush()
			kept = append(kept, s)
		}
	}
	flush()
	return append(kept, segments[last])
}

// pack copies the messages that are needed from group into one frame of a new
// file. It reads into *content.
func (l *log) pack(group []*segment, live *liveness, number int64, content *[]byte) (*segment, error) {
	l.env.yield()
	pack := &segment{segmentID: segmentID{group[0].base, number}}
	frame := startFrame(nil)
	var rec record
	for _, s := range group {
		var err error
		if *content, err = readAll(s.file, *content); err != nil {
			return nil, err
		}
		err = s.walkSealed(*content, &rec, func(r *record, _ int64) error {
			if r.kind != recordMessage {
				return nil
			}
			if t, ok := live.needs(r); ok {
				frame = appendNumber(append(frame, byte(recordMoved)), r.pos)
				pack.index = append(pack.index, packed{r.pos, int64(len(frame))})
				pack.count(t, amount{1, int64(r.size())}, r.pos)
				frame = append(frame, r.raw...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	frame = finishFrame(frame, pack.base, 0, 0, true)
	pack.size = int64(len(frame))

	err := l.failure()
	if err == nil {
		pack.file, err = l.disk.Create(pack.name())
	}
	if err != nil {
		return nil, err
	}
	if _, err = pack.file.WriteAt(frame, 0); err == nil {
		err = l.must(pack.file.Sync())
	}
	if err != nil {
		l.retire([]*segment{pack}, nil)
		return nil, err
	}
	return pack, nil
}
