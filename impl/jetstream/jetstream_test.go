package jetstream_test

import (
	"archive/zip"
	"crypto/rand"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/proxy"
	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/impl/jetstream"
	"github.com/ackward-dev/ackward/model"
)

// A rig is one test's prefix, and an ordinary client.
type rig struct {
	adaptertest.Rig
	url, prefix string
	js          njs.JetStream
}

func newRig(t *testing.T, url string) *rig {
	r := &rig{Rig: adaptertest.New(t), url: url, prefix: strings.ToLower(rand.Text())}
	conn := r.Must(nats.Connect(url, nats.Timeout(adaptertest.Patience)))
	t.Cleanup(conn.Close)
	r.js = r.Must(njs.New(conn))
	return r
}

func (r *rig) options() jetstream.Options {
	return jetstream.Options{Prefix: r.prefix, MaxAttempts: 1, Lease: adaptertest.Patience, ConnectTimeout: adaptertest.Patience}
}

func (r *rig) tryOpen() (adapter.Broker, error) { return jetstream.Open(r.Ctx, r.url, r.options()) }
func (r *rig) open() adapter.Broker             { return r.Opened(r.tryOpen()) }
func (r *rig) stream() string                   { return "ackward_" + r.prefix }

// send publishes as an ordinary producer.
func (r *rig) send(header nats.Header, data []byte) {
	r.Must(r.js.PublishMsg(r.Ctx, &nats.Msg{Subject: "ackward." + r.prefix + ".topic.t", Header: header, Data: data}))
}

// stock is a server with its own default for syncing.
func stock(t *testing.T, dir string) *server.Server {
	return server.ForTest(t, server.Config{Kind: server.JetStream, Settings: map[string]string{"sync_interval": "2m"}, Dir: dir})
}

func TestOnOneServer(t *testing.T) {
	t.Parallel()
	url := stock(t, "").DirectURL()
	tests := map[string]func(*rig){
		"equal messages without ids":       func(r *rig) { r.Twins(r.open, func() { r.send(nil, []byte("alike")) }) },
		"an id is not used again":          idAfterDrop,
		"a producer's headers are kept":    foreignHeaders,
		"ordinary consumers see headers":   nativeHeaders,
		"what the server acts on":          refusedMessages,
		"a message with no room to spare":  fullMessage,
		"replies are lost":                 lostReplies,
		"a limit that loses nothing":       harmlessLimit,
		"a stream changes while in use":    changedStream,
		"a stream that confirms too early": lessDurable,
	}
	for cause, change := range unsafeStreams {
		tests["stream with "+cause] = func(r *rig) { unsafeStream(r, "", cause, change) }
		tests["dead stream with "+cause] = func(r *rig) { unsafeStream(r, "_dead", cause, change) }
	}
	for cause, change := range unsafeConsumers {
		tests["consumer with "+cause] = func(r *rig) { unsafeConsumer(r, cause, change) }
	}
	var all sync.WaitGroup
	for title, test := range tests {
		all.Go(func() { t.Run(title, func(t *testing.T) { test(newRig(t, url)) }) })
	}
	all.Wait()
}

func idAfterDrop(r *rig) {
	var ids [2]string
	for i := range ids {
		b := r.open()
		c := r.Subscribe(b)
		r.send(nil, nil)
		ids[i] = r.Receive(c).ID
		r.OK(b.Drop(r.Ctx))
	}
	if ids[0] == ids[1] {
		r.Errorf("both have the id %q", ids[0])
	}
}

func foreignHeaders(r *rig) {
	b := r.open()
	c := r.Subscribe(b)
	// With an empty payload, clients take this status for "no responders".
	r.send(nats.Header{"Tag": {"a", "b"}, "Status": {"503"}, njs.MsgIDHeader: {"order 1"}, njs.ExpectedStreamHeader: {r.stream()}}, nil)
	var d model.Delivery
	for range 2 { // the server must not take a second copy for a repeat
		d = r.Expect(c, "order 1")
		if want := map[string]string{"Tag": "a, b", "Status": "503"}; !reflect.DeepEqual(d.Headers, want) {
			r.Errorf("the handler sees %q, want %q", d.Headers, want)
		}
		r.OK(c.Nack(r.Ctx, d))
		r.OK(b.Revive(r.Ctx, "s", d.ID))
	}
	stream := r.Must(r.js.Stream(r.Ctx, r.stream()))
	stored := r.Must(stream.GetLastMsgForSubject(r.Ctx, "ackward."+r.prefix+".back.s")).Header
	if !reflect.DeepEqual(stored["Tag"], []string{"a", "b"}) || stored.Get("Status") != "503" || stored.Get("Ackward-Was-Nats-Msg-Id") != "order 1" {
		r.Errorf("the revived message has the headers %q", stored)
	}
	r.OK(b.Publish(r.Ctx, d.Message))
}

func nativeHeaders(r *rig) {
	b := r.open()
	ordinary := r.Must(r.js.CreateConsumer(r.Ctx, r.stream(), njs.ConsumerConfig{Durable: "ordinary"}))
	r.OK(b.Publish(r.Ctx, model.Message{ID: "m", Topic: "t", Headers: map[string]string{"trace-id": "50% é", "Status": "404"}}))
	if m := r.Must(ordinary.Next()); m.Headers().Get("trace-id") != "50% é" {
		r.Errorf("it has the headers %q", m.Headers())
	}
}

func refusedMessages(r *rig) {
	b := r.open()
	for _, name := range []string{njs.MsgIDHeader, "Nats-Rollup", "nats-ttl"} {
		r.Refused(b.Publish(r.Ctx, model.Message{ID: "m", Topic: "t", Headers: map[string]string{name: "all"}}), name)
	}
	large := model.Message{ID: "m", Topic: "t", Payload: make([]byte, 1<<20-32<<10), Headers: map[string]string{"n": strings.Repeat("\n", 14<<10)}}
	r.Refused(b.Publish(r.Ctx, large), "payload and headers")
}

func fullMessage(r *rig) {
	b := r.open()
	c := r.Subscribe(b)
	r.send(nil, make([]byte, r.js.Conn().MaxPayload()))
	r.OK(c.Nack(r.Ctx, r.Receive(c)))
	r.OK(b.Revive(r.Ctx, "s", r.Dead(b)[0].ID))
	if d := r.Receive(c); len(d.Payload) != int(r.js.Conn().MaxPayload()) {
		r.Errorf("it came back with %d bytes", len(d.Payload))
	}
}

func lostReplies(r *rig) {
	network := proxy.New()
	defer network.Close()
	o := r.options()
	o.Dial, o.Lease = network.Dial, time.Second
	r.LostReplies(r.Opened(jetstream.Open(r.Ctx, r.url, o)), func() error { return network.Inject(r.Ctx, chaos.RepliesLost, 200*time.Millisecond) })
}

// TestFirstRelease opens the store of a server that the first release has used.
func TestFirstRelease(t *testing.T) {
	t.Parallel()
	r, parent := adaptertest.New(t), t.TempDir()
	srv := stock(t, parent)
	r.OK(srv.Kill())
	store := r.Must(zip.OpenReader("testdata/first-release.zip"))
	defer store.Close()
	r.OK(os.CopyFS(r.Must(filepath.Glob(filepath.Join(parent, "*")))[0], store))
	r.OK(srv.Restart(r.Ctx))
	r.FirstRelease(r.Opened(jetstream.Open(r.Ctx, srv.URL(), jetstream.Options{Prefix: "first"})))
}

func TestAStockServerSurvivesAKillAndPromisesNoMore(t *testing.T) {
	t.Parallel()
	srv := stock(t, "")
	r := newRig(t, srv.URL())
	b := r.open()
	if g := b.Guarantees(); !g.Has(model.SurvivesKill) || g.Has(model.SurvivesPowerLoss) {
		t.Errorf("it declares %v", g)
	}
	r.OK(r.Subscribe(b).Close())
	r.OK(b.Publish(r.Ctx, adaptertest.Numbered(50)...))
	r.OK(srv.Kill())
	r.OK(srv.Restart(r.Ctx))
	c := r.Subscribe(r.open())
	for _, m := range adaptertest.Numbered(50) {
		r.OK(c.Ack(r.Ctx, r.Expect(c, m.ID)))
	}
}
