package model

import "testing"

// RetireFrom makes checkers retire from n messages on, until the test ends.
func RetireFrom(t *testing.T, n int) {
	old := retireBatch
	retireBatch = ref(n)
	t.Cleanup(func() { retireBatch = old })
}

// Kept is the number of messages that c has not retired.
func (c *Checker) Kept() int { return int(c.messages.len) }
