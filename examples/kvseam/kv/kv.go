// Package kv stands for the client library of a key-value store. It knows
// nothing of ackward. Like most such libraries, it lets its user supply the connection.
package kv

import (
	"context"
	"errors"
	"strconv"
)

// The errors of the store.
var (
	ErrNotFound = errors.New("kv: no such key")
	// ErrReadOnly refuses a write while the store changes its leader.
	ErrReadOnly = errors.New("kv: the store is read-only")
)

// A Command is one request to the store. Verb is GET, SET or INCR.
type Command struct{ Verb, Key, Value string }

// A Conn carries commands to the store.
type Conn interface {
	Do(context.Context, Command) (string, error)
}

// A Client is safe for concurrent use if its Conn is.
type Client struct{ Conn Conn }

// Get returns the value of key, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, key string) (string, error) {
	return c.Conn.Do(ctx, Command{Verb: "GET", Key: key})
}

// Set gives key a value.
func (c *Client) Set(ctx context.Context, key, value string) error {
	_, err := c.Conn.Do(ctx, Command{Verb: "SET", Key: key, Value: value})
	return err
}

// Incr adds one to the number at key, and returns the sum.
func (c *Client) Incr(ctx context.Context, key string) (int, error) {
	sum, err := c.Conn.Do(ctx, Command{Verb: "INCR", Key: key})
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(sum)
}
