package redis_test

import (
	"encoding/json/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

// testdata/before-headers.json has the DUMP of each key that the adapter wrote
// on Redis 6.2 before messages had headers. Key a has a message whose lease
// has lapsed and one behind it, b one that was nacked, and c one never read.
// There is a dead letter, and another producer's entry "type d" that the adapter
// had choked on. Its dedup window was a century, so the ids are still known.
func TestStoredDataOpensWhole(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), start(t, nil)
	text, err := os.ReadFile("testdata/before-headers.json")
	ok(t, err)
	var dumps map[string][]byte
	ok(t, json.Unmarshal(text, &dumps))
	for key, dump := range dumps {
		n.do(t, "restore", key, 0, dump)
	}

	b := open(t, redis.Config{DedupWindow: 100 * 365 * 24 * time.Hour}, "redis://"+n.addr, redis.Options{})
	c := subscribe(t, b)
	ds := receive(t, c, 4)
	attempts := map[string]int{"a1": 2, "b1": 2, "c1": 1}
	for _, d := range ds {
		if foreign := strings.HasPrefix(d.ID, stream); foreign && d.Headers["type"] != "d" ||
			!foreign && (d.Attempt != attempts[d.ID] || d.Key != d.ID[:1] || string(d.Payload) != "\x00"+d.ID || d.Headers != nil) {
			t.Errorf("received %+v", d)
		}
	}
	ok(t, c.Ack(ctx, ds...))
	drain(t, c, "a2")

	ok(t, b.Publish(ctx, messages("d", "acked", "d1")...))
	drain(t, c, "d1")
	dead, err := b.DeadLetters(ctx, "s", 10)
	ok(t, err)
	if !slices.ContainsFunc(dead, func(m model.Message) bool { return m.ID == "dead" && string(m.Payload) == "\x00dead" }) {
		t.Errorf("the dead letters are %q", dead)
	}
	ok(t, b.Revive(ctx, "s", "dead"))
	drain(t, c, "dead")
}
