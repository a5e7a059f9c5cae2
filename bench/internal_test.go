package bench

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/model"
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

func idleConductor(l Load) *conductor {
	l = l.withDefaults()
	r := newRound(l, Target{}, newTraffic(l), newHistograms())
	var sink model.Broker = discard{}
	r.current.Store(&sink)
	r.stride.Store(101)
	return &conductor{round: r}
}

func TestSendingSharesItsAllocations(t *testing.T) {
	p := idleConductor(Load{Batch: 1000}).publishers[0]
	p.stride = 101
	if allocs := testing.AllocsPerRun(100, func() { p.send(t.Context(), p.msgs, sendNow) }); allocs > 2 {
		t.Fatalf("%v allocations for 1,000 messages", allocs)
	}
}

func TestLimit(t *testing.T) {
	const half = 500 * time.Millisecond
	for name, c := range map[string]struct {
		load   Load
		last   mark
		rate   float64
		unsent int64
		want   Limit
	}{
		"slow confirms":       {Load{}, mark{}, 1, 0, LimitPublishers},
		"a full window":       {Load{}, mark{shut: half}, 1, 0, LimitConsumers},
		"a full journal":      {Load{}, mark{shut: half, waited: half}, 1, 0, LimitChecker},
		"a broker for free":   {Load{}, mark{}, 1e12, 0, LimitGenerator},
		"a rate that is kept": {Load{Rate: 1000}, mark{confirmed: 1000, acked: 990}, 1, 0, LimitNone},
		"a growing backlog":   {Load{Rate: 1000}, mark{confirmed: 1000, acked: 500}, 1, 0, LimitConsumers},
		"a missed timetable":  {Load{Rate: 1000}, mark{confirmed: 500, acked: 500}, 1, 500, LimitPublishers},
	} {
		conductor := idleConductor(c.load)
		conductor.last = c.last
		if got := conductor.limit(&outcome{span: time.Second, rate: c.rate, unsent: c.unsent}); got != c.want {
			t.Errorf("%s: the limit is %q, want %q", name, got, c.want)
		}
	}
}

func TestSuspensionIsNoStall(t *testing.T) {
	c := idleConductor(Load{})
	c.epoch = c.epoch.Add(-time.Hour)
	if err := c.watch(); err != nil {
		t.Fatal(err)
	}
}

func TestTimelineStaysShort(t *testing.T) {
	c := idleConductor(Load{})
	c.pointEvery = time.Second
	for second := range int64(10_000) {
		c.plot(mark{at: time.Duration(second) * time.Second, acked: 7 * second})
	}
	if len(c.timeline) > pointsAtMost || c.timeline[len(c.timeline)-1].Seconds < 9900 ||
		slices.ContainsFunc(c.timeline, func(p Point) bool { return p.MsgsPerSec != 7 }) {
		t.Fatal(c.timeline)
	}
}
