package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/ackward-dev/ackward/impl/adapter"
)

const (
	// MaxBatch is the most messages that a [Driver] or [Store] gets in a call.
	MaxBatch = 1000
	// MaxName is the most bytes in an id, key, topic or subscription name.
	MaxName = 1024
	// KeepAlive is the time between signs of life on a connection for which no
	// other process waits. A server that is merely slow must not lose it.
	KeepAlive = 10 * time.Second

	maxBatchBytes = 8 << 20
	century       = 100 * 365 * 24 * time.Hour // keeps sums of times from overflowing
)

// A Config is the options that every adapter has.
type Config adapter.Options

// Complete fills in the defaults, and turns Prefix into its [Name].
func (c Config) Complete() (Config, error) {
	if c.Lease < 0 || c.Backoff < 0 || c.Timeout < 0 || c.ConnectTimeout < 0 {
		return c, errors.New("the options Lease, Backoff, Timeout and ConnectTimeout must not be negative")
	}
	c.Prefix = Name(cmp.Or(c.Prefix, "default"))
	c.Lease = min(cmp.Or(c.Lease, 30*time.Second), century)
	if c.MaxAttempts = cmp.Or(c.MaxAttempts, 5); c.MaxAttempts < 0 {
		c.MaxAttempts = math.MaxInt
	}
	c.Backoff = min(cmp.Or(c.Backoff, 100*time.Millisecond), century)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.ConnectTimeout = min(cmp.Or(c.ConnectTimeout, 5*time.Second), c.Timeout)
	if c.Dial == nil {
		c.Dial = (&net.Dialer{Timeout: c.ConnectTimeout}).DialContext
	}
	return c, nil
}

// DedupWindow checks the option of that name, and fills in its default.
func DedupWindow(d time.Duration) (time.Duration, error) {
	if d < 0 {
		return 0, errors.New("the option DedupWindow must not be negative")
	}
	return cmp.Or(d, 2*time.Minute), nil
}

// Takeover is how long a process may be silent before another gets its work.
func (c Config) Takeover() time.Duration { return min(max(c.Lease, time.Second), 10*time.Second) }

// grace bounds the goodbyes of a Close. What they miss a lease recovers, so
// the longer that is, the more they are worth.
func (c Config) grace() time.Duration { return min(max(c.Lease/4, 2*time.Second), 15*time.Second) }

// delay is the wait after a message's nth failure.
func (c Config) delay(n int) time.Duration {
	d, limit := c.Backoff, max(time.Minute, c.Backoff)
	for ; n > 1 && d > 0 && d < limit; n-- {
		d *= 2
	}
	return min(d, limit)
}

var notPlain = regexp.MustCompile(`[^a-z0-9]+`)

// plain reports whether s is words of lower-case letters and digits, joined by
// single dashes. Each publish asks, so it is no regular expression.
func plain(s string) bool {
	for word := range strings.SplitSeq(s, "-") {
		if word == "" || strings.ContainsFunc(word, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }) {
			return false
		}
	}
	return true
}

// Name maps any string to at most 48 lower-case letters, digits and dashes,
// which every server accepts. A plain name maps to itself. Any other keeps a
// readable start and gains a hash after "--", which no plain name contains.
func Name(s string) string {
	if len(s) <= 48 && plain(s) {
		return s
	}
	start := strings.TrimPrefix(notPlain.ReplaceAllString(strings.ToLower(s), "-"), "-")
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("%.22s--%x", start, sum[:12])
}

// NewBackoff paces attempts to reach a server again.
func NewBackoff() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: 400 * time.Millisecond,
		Multiplier: 2, RandomizationFactor: 0.5,
	}
}

// Persist runs session again and again, with back-off, until ctx ends.
func Persist(ctx context.Context, session func()) {
	pace := NewBackoff()
	for ctx.Err() == nil {
		start := time.Now()
		if session(); time.Since(start) > time.Second {
			pace.Reset()
		}
		Sleep(ctx, pace.NextBackOff())
	}
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Goodbye returns a context for cleaning up after ctx has ended.
func (c Config) Goodbye(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), c.grace())
}

// A Bell wakes one waiter, and remembers one ring that nobody heard.
type Bell chan struct{}

// NewBell returns a Bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Forget drops a ring that nobody heard.
func (b Bell) Forget() {
	select {
	case <-b:
	default:
	}
}
