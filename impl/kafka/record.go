package kafka

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// The headers that the adapter keeps for itself. All others are the message's.
const (
	idHeader = "ackward-id"
	// A dead letter's record has a key of its own, and must have a value.
	keyHeader  = "ackward-key"
	nullHeader = "ackward-null"
	// A revived letter names the one subscription that is owed it, and its topic,
	// since a program that copies it to another topic may copy its headers too.
	forHeader   = "ackward-for"
	topicHeader = "ackward-topic"
)

func ours(h kgo.RecordHeader) bool {
	switch h.Key {
	case idHeader, keyHeader, nullHeader, forHeader, topicHeader:
		return true
	}
	return false
}

func header(r *kgo.Record, name string) (value []byte, ok bool) {
	for _, h := range r.Headers {
		if h.Key == name {
			return h.Value, true
		}
	}
	return nil, false
}

// encode makes the records of msgs, with the same few allocations for any number.
func encode(topic string, msgs ...model.Message) []*kgo.Record {
	size, count := 0, len(msgs)
	for i := range msgs {
		m := &msgs[i]
		size, count = size+len(m.ID)+len(m.Key), count+len(m.Headers)
		for _, value := range m.Headers {
			size += len(value)
		}
	}
	text := make([]byte, 0, size)
	keep := func(s string) []byte {
		text = append(text, s...)
		return text[len(text)-len(s):]
	}
	headers := make([]kgo.RecordHeader, 0, count)
	slab, records := make([]kgo.Record, len(msgs)), make([]*kgo.Record, len(msgs))
	for i := range msgs {
		m, r, from := &msgs[i], &slab[i], len(headers)
		headers = append(headers, kgo.RecordHeader{Key: idHeader, Value: keep(m.ID)})
		for name, value := range m.Headers {
			headers = append(headers, kgo.RecordHeader{Key: name, Value: keep(value)})
		}
		r.Topic, r.Value, r.Headers = topic, m.Payload, slices.Clip(headers[from:])
		if m.Key != "" {
			r.Key = keep(m.Key)
		}
		if r.Value == nil {
			r.Value = []byte{} // no value would be a tombstone
		}
		records[i] = r
	}
	return records
}

// decode returns r as a handler sees it. A record of another producer's gets
// its id from its place, after idPrefix.
func decode(r *kgo.Record, idPrefix string) model.Message {
	id, _ := header(r, idHeader)
	m := model.Message{ID: string(id), Key: string(r.Key), Payload: r.Value, Headers: visible(r.Headers)}
	if m.ID == "" || len(m.ID) > remote.MaxName {
		m.ID = fmt.Sprintf("%s%d@%d", idPrefix, r.Partition, r.Offset)
	}
	return m
}

// visible returns the headers that a publish would accept, so that a handler can
// pass on what it received. Of those with one name the last counts, as in
// Kafka's own client.
func visible(headers []kgo.RecordHeader) map[string]string {
	var seen map[string]bool // names that are settled, if there are any that are left out
	var kept map[string]string
	size := 0
	for _, h := range slices.Backward(headers) {
		prefix := h.Key[:min(len(h.Key), len(model.ReservedHeaderPrefix))]
		if _, repeated := kept[h.Key]; repeated || seen[h.Key] || h.Key == "" || strings.EqualFold(prefix, model.ReservedHeaderPrefix) {
			continue
		}
		cost := len(h.Key) + len(h.Value)
		if len(h.Key) > model.MaxHeaderName || len(kept) == model.MaxHeaders || size+cost > model.MaxHeaderBytes {
			seen = put(seen, h.Key, true) // or an earlier value would pass for the last
			continue
		}
		kept, size = put(kept, h.Key, string(h.Value)), size+cost
	}
	return kept
}

func put[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// ordinary reports whether [encode] can make r again from what [decode] returns.
func ordinary(r *kgo.Record) bool {
	return r.Value != nil && (r.Key == nil || len(r.Key) > 0) &&
		!slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return !ours(h) })
}

// owed reports whether the subscription of this group must get r.
func owed(r *kgo.Record, group string) bool {
	only, _ := header(r, forHeader)
	if len(only) == 0 {
		return !r.Attrs.IsControl()
	}
	topic, named := header(r, topicHeader)
	return string(only) == group || named && string(topic) != r.Topic
}

// restamp returns a copy of r for topic, with stamps in place of the adapter's headers.
func restamp(r *kgo.Record, topic string, stamps ...kgo.RecordHeader) *kgo.Record {
	theirs := slices.DeleteFunc(slices.Clone(r.Headers), ours)
	return &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: append(stamps, theirs...)}
}

// toLetter returns the dead letter of r, whose message has this id.
func toLetter(r *kgo.Record, id, ledger string) *kgo.Record {
	letter := restamp(r, ledger, kgo.RecordHeader{Key: idHeader, Value: []byte(id)}, kgo.RecordHeader{Key: keyHeader, Value: r.Key})
	if letter.Key = []byte(deadKey + rand.Text()); r.Value == nil {
		letter.Value, letter.Headers = []byte{}, append(letter.Headers, kgo.RecordHeader{Key: nullHeader})
	}
	return letter
}

// fromLetter returns the record that brings a dead letter back to topic.
func fromLetter(letter *kgo.Record, topic string) *kgo.Record {
	id, _ := header(letter, idHeader)
	r := restamp(letter, topic, kgo.RecordHeader{Key: idHeader, Value: id},
		kgo.RecordHeader{Key: forHeader, Value: []byte(letter.Topic)}, kgo.RecordHeader{Key: topicHeader, Value: []byte(topic)})
	r.Key, _ = header(letter, keyHeader)
	if _, null := header(letter, nullHeader); null {
		r.Value = nil
	}
	return r
}

// stampRoom is more than dead-lettering or reviving adds to a record.
const stampRoom = 512

// wireSize is no less than the size of a batch that holds only r.
func wireSize(r *kgo.Record) int {
	const batchFraming, headerFraming = 128, 10
	size := batchFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerFraming + len(h.Key) + len(h.Value)
	}
	return size
}
