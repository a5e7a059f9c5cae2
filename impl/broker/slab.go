package broker

const (
	pageBits = 10
	pageSize = 1 << pageBits
)

// A slab is an array that grows without being copied, but for its first page,
// which starts small. Growth invalidates pointers into it.
type slab[T any] struct {
	pages [][]T
	len   uint32
}

func (s *slab[T]) at(i uint32) *T { return &s.pages[i>>pageBits][i&(pageSize-1)] }

// reset empties a slab that has not outgrown its first page, and keeps that.
func (s *slab[T]) reset() {
	if s.len > 0 {
		s.pages[0], s.len = s.pages[0][:0], 0
	}
}

// grow adds a zero element and returns its index. Index 0 is never handed out,
// so that it can mean "none".
func (s *slab[T]) grow() uint32 {
	var zero T
	switch {
	case s.len == 0:
		if s.pages == nil {
			s.pages = [][]T{make([]T, 0, 8)}
		}
		s.pages[0], s.len = append(s.pages[0], zero, zero), 1
	case s.len < pageSize:
		s.pages[0] = append(s.pages[0], zero)
	case s.len%pageSize == 0:
		s.pages = append(s.pages, make([]T, pageSize))
	}
	s.len++
	return s.len - 1
}
