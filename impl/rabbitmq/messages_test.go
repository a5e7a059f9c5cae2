package rabbitmq_test

import (
	"encoding/json/v2"
	"errors"
	"os"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/proxy"
	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/impl/rabbitmq"
	"github.com/ackward-dev/ackward/model"
)

func twins(r *rig) { r.Twins(r.open, func() { r.send(amqp.Publishing{Body: []byte("alike")}) }) }

// keyedTwins keep their places before a later message of their key.
func keyedTwins(r *rig) {
	b := r.open()
	r.OK(r.Subscribe(b).Close())
	for range 2 {
		r.send(amqp.Publishing{Body: []byte("alike"), Headers: amqp.Table{"ackward-key": "k"}})
	}
	r.OK(b.Publish(r.Ctx, adaptertest.Numbered(1)...))
	c := r.Subscribe(b)
	for range 2 {
		r.OK(c.Nack(r.Ctx, r.Receive(c)))
	}
	r.Expect(c, "0")
	if dead := r.Dead(b); len(dead) != 2 || dead[0].ID == dead[1].ID {
		r.Errorf("the dead letters are %q", dead)
	}
}

func sharedID(r *rig) {
	b := r.open()
	c := r.Subscribe(b)
	bodies := []string{"one", "another"}
	for _, body := range bodies {
		r.send(amqp.Publishing{MessageId: "m", Body: []byte(body)})
		r.OK(c.Nack(r.Ctx, r.Receive(c)))
	}
	r.OK(b.Revive(r.Ctx, "s", "m"))
	for _, body := range bodies {
		if d := r.Receive(c); string(d.Payload) != body {
			r.Errorf("received %q, want %q", d.Payload, body)
		}
	}
}

func foreignProperties(r *rig) {
	b := r.open()
	c := r.Subscribe(b)
	when := time.Unix(1700000000, 0)
	sent := amqp.Publishing{
		ContentType: "application/json", ContentEncoding: "identity", CorrelationId: "c-1", ReplyTo: "replies", Type: "order",
		AppId: "shop", UserId: "guest", Priority: 3, Timestamp: when, Expiration: "3600000", DeliveryMode: amqp.Persistent, Body: []byte("{}"),
		Headers: amqp.Table{
			"int": int16(-7), "bool": true, "bytes": []byte{0, 255}, "time": when, "void": nil, "float": 1.5,
			"list": []any{"a", int64(1)}, "table": amqp.Table{"n": int32(1)},
			// A copy that kept this would be routed to the queue once more.
			"CC": []any{r.queue("sub.s")},
		},
	}
	r.send(sent)
	d := r.Receive(c)
	want := map[string]string{
		"int": "-7", "bool": "true", "bytes": "\x00\xff", "time": "2023-11-14T22:13:20Z", "void": "", "float": "1.5", "list": `["a",1]`, "table": `{"n":1}`,
	}
	if !reflect.DeepEqual(d.Headers, want) {
		r.Errorf("the handler sees %q, want %q", d.Headers, want)
	}
	r.OK(c.Nack(r.Ctx, d))
	r.OK(c.Close())
	if letter := r.peek("dead.s"); letter.Expiration != "" || letter.Headers["CC"] != nil {
		r.Errorf("the dead letter expires in %q ms, and has the headers %v", letter.Expiration, letter.Headers)
	}
	r.OK(b.Revive(r.Ctx, "s", d.ID))

	got := r.peek("sub.s")
	got.Headers["CC"] = got.Headers["ackward-cc"]
	for _, added := range []string{"ackward-id", "ackward-copy", "ackward-cc", "x-delivery-count"} {
		delete(got.Headers, added)
	}
	for field, value := range reflect.ValueOf(sent).Fields() {
		if have := reflect.ValueOf(got).FieldByName(field.Name).Interface(); !reflect.DeepEqual(have, value.Interface()) {
			r.Errorf("after a revival, %s is %v, want %v", field.Name, have, value)
		}
	}
	r.OK(b.Publish(r.Ctx, d.Message))
}

func nativeHeaders(r *rig) {
	b := r.open()
	r.OK(r.Subscribe(b).Close())
	for _, name := range []string{"CC", "BCC", "x-death", "x-delivery-count"} {
		r.Refused(b.Publish(r.Ctx, model.Message{ID: "m", Topic: "t", Headers: map[string]string{name: "1"}}), name)
	}
	r.OK(b.Publish(r.Ctx, model.Message{ID: "m", Topic: "t", Headers: map[string]string{"x-request-id": "50% é"}}))
	if d := r.peek("sub.s"); d.MessageId != "m" || d.Headers["x-request-id"] != "50% é" {
		r.Errorf("it has the id %q and the headers %v", d.MessageId, d.Headers)
	}
}

func lostReplies(r *rig) {
	network := proxy.New()
	defer network.Close()
	o := r.options()
	o.Dial, o.Lease, o.ConnectTimeout = network.Dial, 2*time.Second, 0
	r.LostReplies(r.Opened(rabbitmq.Open(r.Ctx, r.url, o)), func() error { return network.Inject(r.Ctx, chaos.RepliesLost, 200*time.Millisecond) })
}

// firstRelease replays the queues that the first release left on a server.
func firstRelease(r *rig) {
	var queues []struct {
		Name      string
		Arguments amqp.Table
		Keys      []string // that bind it to the exchange
		Messages  []amqp.Publishing
	}
	r.OK(json.Unmarshal(r.Must(os.ReadFile("testdata/first-release.json")), &queues))
	r.prefix = "first"
	ch := r.Must(r.conn.Channel())
	r.OK(ch.ExchangeDeclare("ackward.first", amqp.ExchangeDirect, true, false, false, false, nil))
	for _, q := range queues {
		q.Arguments["x-delivery-limit"] = int32(q.Arguments["x-delivery-limit"].(float64))
		r.Must(ch.QueueDeclare(q.Name, true, false, false, false, q.Arguments))
		for _, key := range q.Keys {
			r.OK(ch.QueueBind(q.Name, key, "ackward.first", false, nil))
		}
		for _, p := range q.Messages {
			r.sendTo("", q.Name, p)
		}
	}
	r.FirstRelease(r.open())
}

// consumerTimeout runs on a server that takes messages back after a second. From
// 3.12 on, an argument of a quorum queue lifts that, so this uses a classic one.
func consumerTimeout(r *rig) {
	b := r.Opened(rabbitmq.Config{Transient: true}.Open(r.Ctx, r.url, r.options()))
	c := r.Subscribe(b)
	r.OK(b.Publish(r.Ctx, adaptertest.Numbered(1)...))
	d := r.Expect(c, "0")
	r.Until("the lease is lost", func() bool { return errors.Is(c.(model.Extender).Extend(r.Ctx, d), model.ErrStale) })
	r.Expect(c, "0")
}
