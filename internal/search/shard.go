package search

import (
	"fmt"
	"strconv"
	"strings"
)

// A Shard is one of several parts of a search. The zero value is the whole.
type Shard struct{ index, count int }

// ParseShard reads "i/n", with i from 1 to n. An empty text is the whole search.
func ParseShard(text string) (Shard, error) {
	if text == "" {
		return Shard{}, nil
	}
	first, second, _ := strings.Cut(text, "/")
	i, _ := strconv.Atoi(strings.TrimSpace(first))
	n, _ := strconv.Atoi(strings.TrimSpace(second))
	if i < 1 || i > n || n > 1<<20 {
		return Shard{}, fmt.Errorf("shard %q is not i/n with i from 1 to n, such as 2/4", text)
	}
	return Shard{index: i - 1, count: n}, nil
}

// String returns "i/n", or nothing for the whole search.
func (s Shard) String() string {
	if s.count <= 1 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index+1, s.count)
}

func (s Shard) owns(n int) bool { return n%max(s.count, 1) == s.index }

// nth maps this shard's count of something to the whole search's.
func (s Shard) nth(n uint64) uint64 { return n*uint64(max(s.count, 1)) + uint64(s.index) }
