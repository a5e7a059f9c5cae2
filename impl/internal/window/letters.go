package window

import (
	"bytes"
	"maps"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// Letters gathers up to Limit dead letters, without their repeats: storing a
// letter and acking its original are two steps, so it can be stored twice.
// Letters that share an id and differ otherwise are all kept.
type Letters struct {
	Limit int
	List  []model.Message
	met   map[string][]model.Message // by id
}

// Add reports whether there is room for another after m.
func (l *Letters) Add(m model.Message) bool {
	if l.met == nil {
		l.met = map[string][]model.Message{}
	}
	repeats := func(old model.Message) bool {
		return old.Key == m.Key && bytes.Equal(old.Payload, m.Payload) && maps.Equal(old.Headers, m.Headers)
	}
	if len(l.List) < l.Limit && !slices.ContainsFunc(l.met[m.ID], repeats) {
		l.met[m.ID] = append(l.met[m.ID], m)
		l.List = append(l.List, m)
	}
	return len(l.List) < l.Limit
}
