package window

import "github.com/ackward-dev/ackward/model"

// Letters gathers up to Limit dead letters. It keeps the first of each id:
// storing a letter and acking its original are two steps, so it can be stored
// twice.
type Letters struct {
	Limit int
	List  []model.Message
	met   map[string]bool
}

// Add reports whether there is room for another after m.
func (l *Letters) Add(m model.Message) bool {
	if l.met == nil {
		l.met = map[string]bool{}
	}
	if !l.met[m.ID] && len(l.List) < l.Limit {
		l.met[m.ID] = true
		l.List = append(l.List, m)
	}
	return len(l.List) < l.Limit
}
