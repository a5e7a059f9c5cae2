package redis_test

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/ackward-dev/ackward/impl/redis"
	"github.com/ackward-dev/ackward/model"
)

const stream = "ackward:{default}:sub:s"

type headers = map[string]string

func (n *node) add(t *testing.T, fields ...string) (place string) {
	t.Helper()
	place, err := n.XAdd(t.Context(), &goredis.XAddArgs{Stream: stream, Values: fields}).Result()
	ok(t, err)
	return place
}

// fields returns those of the only entry of a stream, in their order.
func (n *node) fields(t *testing.T, stream string) string {
	t.Helper()
	entries := n.do(t, "xrange", stream, "-", "+").([]any)
	if len(entries) != 1 {
		t.Fatalf("%s has %d entries, want 1", stream, len(entries))
	}
	return fmt.Sprintf("%q", entries[0].([]any)[1])
}

func TestAnotherProducersEntries(t *testing.T) {
	t.Parallel()
	n := start(t, nil)
	b := n.open(t, redis.Options{MaxAttempts: 1})
	c := subscribe(t, b)
	wide, wideHeaders := []string{"key", "k"}, headers{}
	for i := range 5000 {
		wide, wideHeaders[fmt.Sprint(i)] = append(wide, fmt.Sprint(i), "v"), "v"
	}
	long := strings.Repeat("x", 1025)
	for name, entry := range map[string]struct {
		fields []string
		want   model.Message // without an id if it is made from the entry's place
	}{
		"any fields":         {[]string{"order", "7", "state", ""}, model.Message{Headers: headers{"order": "7", "state": ""}}},
		"three other fields": {[]string{"a", "1", "b", "2", "c", "3"}, model.Message{Headers: headers{"a": "1", "b": "2", "c": "3"}}},
		"the id of a thing":  {[]string{"id", "7", "payload", "paid"}, model.Message{Payload: []byte("paid"), Headers: headers{"id": "7"}}},
		"our fields": {
			[]string{"trace", "x", "payload", "p", "id", "m1", "key", "k"},
			model.Message{ID: "m1", Key: "k", Payload: []byte("p"), Headers: headers{"trace": "x"}},
		},
		"an empty id":     {[]string{"key", "k", "id", "", "payload", "p"}, model.Message{Key: "k", Payload: []byte("p"), Headers: headers{"id": ""}}},
		"too long an id":  {[]string{"key", "k", "id", long, "payload", "p"}, model.Message{Key: "k", Payload: []byte("p"), Headers: headers{"id": long}}},
		"an explicit id":  {[]string{"ackward-id", "m2", "id", "7"}, model.Message{ID: "m2", Headers: headers{"id": "7"}}},
		"reserved names":  {[]string{"key", "", "ackward-packed", "\x00\x00\x00\x09", "Ackward-X", "y"}, model.Message{}},
		"a false packing": {[]string{"key", "k", "ackward-packed", "\x00\x00\x00\x09x"}, model.Message{Key: "k"}},
		"a repeated name": {[]string{"a", "1", "a", "2"}, model.Message{Headers: headers{"a": "2"}}},
		"5,000 fields":    {wide, model.Message{Key: "k", Headers: wideHeaders}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, want := t.Context(), entry.want
			place := n.add(t, entry.fields...)
			if want.Topic = "t"; want.ID == "" {
				want.ID = stream + "/" + place
			}
			check := func(what string, got model.Message) {
				t.Helper()
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s is %.200s, want %.200s", what, fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
				}
			}
			added := n.fields(t, stream)
			ds := receive(t, c, 1)
			check("the delivery", ds[0].Message)
			ok(t, c.Nack(ctx, ds...))
			if kept := n.fields(t, stream+":dead"); len(entry.fields) < len(wide) && !strings.HasPrefix(kept, strings.TrimSuffix(added, "]")) {
				t.Errorf("the dead letter has the fields %s, want those of %s", kept, added)
			}
			dead, err := b.DeadLetters(ctx, "s", 1)
			ok(t, err)
			check("the dead letter", dead[0])
			ok(t, b.Revive(ctx, "s", want.ID))
			ds = receive(t, c, 1)
			check("the revived message", ds[0].Message)
			ok(t, c.Ack(ctx, ds...))
		})
	}
}

func TestAnotherProducerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), start(t, nil)
	b := n.open(t, redis.Options{MaxAttempts: 1})
	c := subscribe(t, b)
	// Equal entries, whose first value is also the key of messages of ours.
	twins := []string{stream + "/" + n.add(t, "type", "k"), stream + "/" + n.add(t, "type", "k")}
	ok(t, b.Publish(ctx, messages("k", "a")...))
	keyed := stream + "/" + n.add(t, "type", "paid", "key", "k")
	ok(t, b.Publish(ctx, messages("k", "b")...))
	held := expect(t, c, twins...)
	first := expect(t, c, "a")
	ok(t, b.Publish(ctx, messages("other", "overtakes")...))
	drain(t, c, "overtakes")
	ok(t, c.Ack(ctx, first...))
	drain(t, c, keyed, "b")

	ok(t, c.Nack(ctx, held...))
	ok(t, b.Revive(ctx, "s", twins[1]))
	drain(t, c, twins[1])
	if dead, err := b.DeadLetters(ctx, "s", 10); err != nil || len(dead) != 1 || dead[0].ID != twins[0] {
		t.Errorf("got the dead letters %q and %v, want the other twin", dead, err)
	}
}

func TestAnotherConsumerReadsHeadersAsFields(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), start(t, nil)
	b := n.open(t, redis.Options{})
	subscribe(t, b)
	ok(t, n.XGroupCreateMkStream(ctx, stream, "theirs", "$").Err())
	ok(t, b.Publish(ctx, model.Message{ID: "m", Topic: "t", Key: "k", Payload: []byte("p"), Headers: headers{"trace": "x", "id": "7"}}))
	read, err := n.XReadGroup(ctx, &goredis.XReadGroupArgs{Group: "theirs", Consumer: "c", Streams: []string{stream, ">"}, Block: -1}).Result()
	ok(t, err)
	want := map[string]any{"id": "m", "key": "k", "payload": "p", "trace": "x", "ackward-header-id": "7"}
	if got := read[0].Messages[0].Values; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEntriesDeletedByAnotherClient(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), start(t, nil)
	b := n.open(t, redis.Options{MaxAttempts: 2})
	c := subscribe(t, b)
	ok(t, b.Publish(ctx, append(messages("k", "k1", "k2", "k3"), append(messages("l", "l1"), messages("m", "m1")...)...)...))
	ds := expect(t, c, "k1", "l1", "m1")
	ok(t, c.Nack(ctx, ds[2]))
	ds[2] = expect(t, c, "m1")[0] // whose next nack buries it
	for _, e := range n.XRange(ctx, stream, "-", "+").Val() {
		if e.Values["id"] != "k3" {
			n.do(t, "xdel", stream, e.ID)
		}
	}
	ok(t, c.Nack(ctx, ds...))
	drain(t, c, "k3")
	for _, key := range []string{"k", "l", "m"} {
		ok(t, b.Publish(ctx, messages(key, key+"-next")...))
		drain(t, c, key+"-next")
	}
}
