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

// grow adds a zero element and returns its index. Index 0 is never handed out,
// so that it can mean "none".
func (s *slab[T]) grow() uint32 {
	var zero T
	switch {
	case s.len == 0:
		s.pages, s.len = [][]T{make([]T, 2, 8)}, 1
	case s.len < pageSize:
		s.pages[0] = append(s.pages[0], zero)
	case s.len%pageSize == 0:
		s.pages = append(s.pages, make([]T, pageSize))
	}
	s.len++
	return s.len - 1
}
