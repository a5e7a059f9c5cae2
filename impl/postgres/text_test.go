package postgres

import (
	"testing"

	"github.com/ackward-dev/ackward/impl/internal/schema"
)

func FuzzCharset(f *testing.F) {
	for _, s := range []string{"", "zoë", "\x00", "\xff", `\x`, `\x41`, `\xff`, `\xFF`, `\x5c786666`, `\xc3ab`} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		for _, c := range []charset{{}, {asciiOnly: true}} {
			if text := c.escape(s); !schema.IsText(text) || c.unescape(text) != s {
				t.Errorf("%q is stored as %q, and read as %q", s, text, c.unescape(text))
			}
		}
		if c := (charset{}); schema.IsText(s) && c.escape(c.unescape(s)) != s {
			t.Errorf("another producer's %q is read as %q, which has another text", s, c.unescape(s))
		}
	})
}
