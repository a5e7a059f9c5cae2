package bench

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestEncodingIsBase32(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Uint64Max(fieldMask).Draw(t, "v")
		got, digits := string(binary.BigEndian.AppendUint64(nil, encode(v))), strconv.FormatUint(v, 32)
		if want := strings.Repeat("0", 8-len(digits)) + digits; got != want || decode(got) != v {
			t.Fatalf("%d is written %q, not %q, and read as %d", v, got, want, decode(got))
		}
	})
}

func TestAgeSurvivesTheWrap(t *testing.T) {
	var m mint
	for _, sent := range []time.Duration{0, time.Hour, longestLatency - 160, 3 * longestLatency} {
		if got := age(m.stamp(newTag().id(ref{}), sent), sent+time.Second); got != time.Second {
			t.Errorf("a message sent at %v is %v old a second later", sent, got)
		}
	}
}

func TestLedgerIsASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 512
		var l ledger
		set := map[uint64]bool{}
		for range rapid.IntRange(0, 20).Draw(t, "runs") {
			from := rapid.Uint64Max(limit-1).Draw(t, "from")
			to := rapid.Uint64Range(from, limit).Draw(t, "to")
			for seq := from; seq < to; seq++ {
				if !l.covers(seq) {
					l.grow(seq + 1)
				}
				if l.add(seq) == set[seq] {
					t.Fatalf("add(%d) is wrong about whether it is new", seq)
				}
				set[seq] = true
			}
		}
		missing := slices.Collect(l.where(false, 0, limit))
		if len(missing)+len(set) != limit || slices.ContainsFunc(missing, func(seq uint64) bool { return set[seq] }) {
			t.Fatalf("%d are in the set, and these are said to be missing: %v", len(set), missing)
		}
	})
}

func TestLedgerStaysSmall(t *testing.T) {
	var l ledger
	for seq := range uint64(1 << 20) {
		if !l.covers(seq) {
			l.grow(seq + idsPerBlock)
		}
		l.add(seq)
	}
	if cap(l.words) > 64 {
		t.Fatalf("it holds %d words", cap(l.words))
	}
}

func TestSkew(t *testing.T) {
	uses := map[string]float64{}
	traffic := newTraffic(Load{Keys: 100, Skew: 1, Size: None})
	for _, key := range traffic.order {
		uses[traffic.key(key)]++
	}
	if ratio := uses["k00"] / uses["k09"]; len(uses) != 100 || ratio < 9 || ratio > 11 {
		t.Fatalf("%d keys are used, the first %.1f times as often as the tenth", len(uses), ratio)
	}
}
