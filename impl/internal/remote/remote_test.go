package remote

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestName(t *testing.T) {
	legal, seen := regexp.MustCompile(`^[a-z0-9-]{1,48}$`), map[string]string{}
	long := strings.Repeat("a", 48)
	for _, s := range []string{"", "a-b", "a.b", "a_b", "A-B", "a--b", "-", "\x00", "é", long, long + "a", long + "b", Name("a.b")} {
		name := Name(s)
		if other, ok := seen[name]; ok || !legal.MatchString(name) {
			t.Errorf("Name(%q) = %q, which is illegal or also that of %q", s, name, other)
		}
		seen[name] = s
	}
	// Servers hold these names, so they can never change.
	if got := Name("orders") + " " + Name("Orders.Paid"); got != "orders orders-paid--6ff66ab1e28ee7a5374b4d21" {
		t.Errorf("got %q", got)
	}
}

func TestParseURL(t *testing.T) {
	a, err := ParseURL("nats://me:se%40cret@one:1,[::1]:2/v?x=1", "nats")
	if want := []string{"nats://me:se%40cret@one:1/v?x=1", "nats://me:se%40cret@[::1]:2/v?x=1"}; err != nil || !slices.Equal(a.URLs(), want) {
		t.Errorf("got %q, %v", a.URLs(), err)
	}
	for _, bad := range []string{
		"", "secret", "amqp://me:secret@host", "nats://me:secret%zz@host", "nats://me:secret@host:port",
		"nats://me:12/secret@host", "nats://me:12?secret@host", "nats://me:12#secret@host", "nats://me:secret",
	} {
		if _, err := ParseURL(bad, "nats"); err == nil || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestBackoffDoublesUpToAMinute(t *testing.T) {
	c, _ := Config{}.Complete()
	for failures, want := range map[int]time.Duration{1: 100 * time.Millisecond, 3: 400 * time.Millisecond, 1 << 30: time.Minute} {
		if got := c.delay(failures); got != want {
			t.Errorf("after %d failures: %v, want %v", failures, got, want)
		}
	}
}
