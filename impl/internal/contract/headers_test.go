package contract

import (
	"fmt"
	"strings"

	"github.com/ackward-dev/ackward/model"
)

// needs skips the test of a guarantee that b does not declare.
func (r *rig) needs(b interface{ Guarantees() model.Guarantees }, g model.Guarantees) {
	r.Helper()
	if !b.Guarantees().Has(g) {
		r.Skipf("%q is not declared", g)
	}
}

// expectWhole receives the next message, which must be m in every part.
func (r *rig) expectWhole(c model.Consumer, m model.Message) model.Delivery {
	r.Helper()
	d := r.expect(c, m.ID)
	if !same(d.Message, m) {
		r.Errorf("%s arrived changed, with the key %q and the headers %.300s", m.ID, d.Key, fmt.Sprintf("%q", d.Headers))
	}
	return d
}

// withHeaders returns messages of one key whose headers a server might change.
func withHeaders(topic string) []model.Message {
	var all []byte
	for i := range 256 {
		all = append(all, byte(i))
	}
	most := map[string]string{}
	for i := range model.MaxHeaders {
		name := fmt.Sprintf("%0*d", model.MaxHeaderName, i)
		most[name] = strings.Repeat("v", model.MaxHeaderBytes/model.MaxHeaders-len(name))
	}
	msgs := []model.Message{
		{ID: "plain", Headers: map[string]string{"traceparent": "00-0af7-b7ad-01", "content-type": "text/plain"}},
		{ID: "none"},
		{ID: "any bytes", Headers: map[string]string{string(all[:128]): string(all), string(all[128:]): " a\r\nb: c ", " ": "%20", "%20": "\t"}},
		{ID: "empty values", Headers: map[string]string{"a": "", "b": ""}},
		{ID: "case", Headers: map[string]string{"trace-id": "1", "Trace-Id": "2", "TRACE-ID": "3"}},
		{ID: "names of a message's parts", Headers: map[string]string{"id": "1", "topic": "2", "key": "3", "payload": "4"}},
		{ID: "most", Headers: most},
		{ID: "largest", Headers: map[string]string{"n": strings.Repeat("\x00", model.MaxHeaderBytes-1)}},
	}
	for i := range msgs {
		msgs[i].Topic, msgs[i].Key, msgs[i].Payload = topic, "k", []byte(msgs[i].ID)
	}
	return msgs
}

// headersAreKept follows them through a nack, the dead letters and back.
func headersAreKept(r *rig) {
	r.setup.MaxAttempts = 2
	b := r.open()
	r.needs(b, model.KeepsHeaders)
	c := r.subscribe(b, "t", "s")
	msgs := withHeaders("t")
	r.ok(b.Publish(r.ctx, msgs...))
	for _, m := range msgs {
		for range r.setup.MaxAttempts {
			r.ok(c.Nack(r.ctx, r.expectWhole(c, m)))
		}
	}
	operator := r.open()
	dead, err := operator.DeadLetters(r.ctx, "s", 100)
	r.ok(err)
	if len(dead) != len(msgs) {
		r.Fatalf("there are %d dead letters, want %d", len(dead), len(msgs))
	}
	for i, m := range msgs {
		if !same(dead[i], m) {
			r.Errorf("the dead letter of %s has the headers %.300s", m.ID, fmt.Sprintf("%q", dead[i].Headers))
		}
		r.ok(operator.Revive(r.ctx, "s", m.ID))
		r.ok(c.Ack(r.ctx, r.expectWhole(c, m)))
	}
}

// republish passes on what was received, with whatever a retry has added to it.
func republish(r *rig) {
	b := r.open()
	r.needs(b, model.KeepsHeaders)
	first, second := r.subscribe(b, "t", "s"), r.subscribe(b, "next", "next")
	r.ok(b.Publish(r.ctx, withHeaders("t")...))
	for _, m := range withHeaders("next") {
		r.ok(first.Nack(r.ctx, r.expect(first, m.ID)))
		d := r.expect(first, m.ID)
		passed := d.Message
		passed.Topic = "next"
		r.ok(b.Publish(r.ctx, passed))
		r.ok(first.Ack(r.ctx, d))
		r.ok(second.Ack(r.ctx, r.expectWhole(second, m)))
	}
}

func badHeaders(r *rig) {
	b := r.open()
	c := r.subscribe(b, "t", "s")
	many := map[string]string{}
	for i := range model.MaxHeaders + 1 {
		many[fmt.Sprint(i)] = ""
	}
	good := model.Message{ID: "good", Topic: "t", Key: "k"}
	for cause, headers := range map[string]map[string]string{
		"129 headers": many,
		"no name":     {"": "v"},
		"256 bytes":   {strings.Repeat("n", model.MaxHeaderName+1): ""},
		"32769 bytes": {"n": strings.Repeat("v", model.MaxHeaderBytes)},
		"reserved":    {"Ackward-Key": "v"},
	} {
		r.refused(b.Publish(r.ctx, good, model.Message{ID: "bad", Topic: "t", Headers: headers}), cause)
	}
	r.publish(b, "k", "first")
	r.expect(c, "first")
}
