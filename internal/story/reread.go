package story

import (
	"iter"
	"path/filepath"
	"strings"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

// Reread is a [Picker] for the files that r judged. An event that names no
// place in the user's code gets its file and line.
func Reread(lines iter.Seq2[*history.Line, error], r *history.Report) ([]model.Event, []model.Violation, error) {
	p := NewPicker(r.Violations, r.Events)
	for line, err := range lines {
		if err != nil {
			return nil, nil, err
		}
		p.offer(&line.Event, func() model.Event {
			e, note := line.Event, noteOf(line.Event)
			for _, s := range []*string{&e.ID, &e.Key, &e.Topic, &e.Sub, &e.By, &e.After} {
				*s = strings.Clone(*s) // or it would keep its part of the file in memory
			}
			if note.At == "" {
				place := r.Place(line)
				place.File = filepath.Base(place.File)
				note.At = place.String()
			}
			e.Note = &note
			return e
		})
		if p.done() {
			break
		}
	}
	events, _, violations := p.Excerpt()
	return events, violations, nil
}
