package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/model"
)

func TestAMessageWithoutHeadersPaysNothingForThem(t *testing.T) {
	msgs := make([]model.Message, 100)
	for i := range msgs {
		msgs[i] = model.Message{ID: fmt.Sprint("id-", i), Key: "key", Payload: []byte("payload")}
	}
	var r *kgo.Record
	if n := testing.AllocsPerRun(10, func() { r = encode("t", msgs...)[0] }); n > 4 || len(r.Headers) != 1 {
		t.Errorf("a batch takes %v allocations, and a record has the headers %q", n, r.Headers)
	}
	var m model.Message
	if n := testing.AllocsPerRun(10, func() { m = decode(r, "") }); n > 2 || m.Headers != nil || !ordinary(r) {
		t.Errorf("a record takes %v allocations besides its id and key, and has the headers %q", n-2, m.Headers)
	}
}

func TestWhateverAHandlerSeesCanBePublished(t *testing.T) {
	name := rapid.OneOf(rapid.SampledFrom([]string{"", "a", "ACKWARD-x", idHeader}), rapid.StringN(0, 300, -1))
	header := rapid.Custom(func(t *rapid.T) kgo.RecordHeader {
		return kgo.RecordHeader{Key: name.Draw(t, "name"), Value: make([]byte, rapid.SampledFrom([]int{0, 1, 2, 20_000}).Draw(t, "size"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		headers := rapid.SliceOfN(header, rapid.SampledFrom([]int{0, 500}).Draw(t, "least"), 600).Draw(t, "headers")
		seen := visible(headers)
		if err := model.CheckHeaders(seen); err != nil {
			t.Fatal(err)
		}
		last := map[string]string{}
		for _, h := range headers {
			last[h.Key] = string(h.Value)
		}
		for name, value := range seen {
			if value != last[name] {
				t.Fatalf("header %q does not have its last value", name)
			}
		}
	})
}
