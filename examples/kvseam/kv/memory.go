package kv

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
)

// Memory is a store for tests. It is not safe for concurrent use.
type Memory map[string]string

// Do implements [Conn].
func (m Memory) Do(_ context.Context, c Command) (string, error) {
	switch c.Verb {
	case "GET":
		if _, ok := m[c.Key]; !ok {
			return "", ErrNotFound
		}
	case "SET":
		m[c.Key] = c.Value
	case "INCR":
		n, err := strconv.Atoi(cmp.Or(m[c.Key], "0"))
		if err != nil {
			return "", fmt.Errorf("kv: %s holds no number: %w", c.Key, err)
		}
		m[c.Key] = strconv.Itoa(n + 1)
	default:
		return "", fmt.Errorf("kv: there is no command %q", c.Verb)
	}
	return m[c.Key], nil
}
