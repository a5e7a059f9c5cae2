package rabbitmq_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/impl/rabbitmq"
)

// TestOnOneServer shares a server, which takes seconds to start.
func TestOnOneServer(t *testing.T) {
	parent := t.TempDir()
	srv := server.ForTest(t, server.Config{Kind: server.RabbitMQ, Dir: parent})
	dir := adaptertest.New(t).Must(filepath.Glob(filepath.Join(parent, "*")))[0]
	restart := func(files map[string]string) {
		r := adaptertest.New(t)
		r.OK(srv.Kill())
		for name, text := range files {
			r.OK(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		r.OK(srv.Restart(t.Context()))
	}

	t.Run("a consumer times out", func(t *testing.T) {
		restart(map[string]string{"advanced.config": `[{rabbit, [{consumer_timeout, 1000}, {channel_tick_interval, 200}]}].`})
		consumerTimeout(newRig(t, srv.DirectURL(), ""))
	})

	restart(map[string]string{
		"plugins": "[rabbitmq_management].",
		"advanced.config": `[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 500}, {quorum_tick_interval, 1000}]},
			{rabbitmq_management, [{tcp_config, [{ip, "127.0.0.1"}, {port, ` + freePort(t) + `}]}]}].`,
	})
	port := regexp.MustCompile(`listener started on port (\d+)`).FindSubmatch(srv.Log())
	if port == nil {
		t.Fatalf("the management API has not started:\n%s", srv.Log())
	}
	t.Log("RabbitMQ", srv.Version())
	// These mostly wait, so several run together however few the cores.
	var all sync.WaitGroup
	turns := make(chan struct{}, 8)
	for title, test := range tests {
		all.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(title, func(t *testing.T) { test(newRig(t, srv.DirectURL(), "http://127.0.0.1:"+string(port[1]))) })
		})
	}
	all.Wait()
}

var tests = map[string]func(*rig){
	"equal messages without ids":               twins,
	"equal messages with a key and no ids":     keyedTwins,
	"two messages with one id":                 sharedID,
	"a producer's properties are kept":         foreignProperties,
	"ordinary consumers see headers":           nativeHeaders,
	"replies are lost":                         lostReplies,
	"the first release's queues":               firstRelease,
	"a policy before the first subscription":   earlyPolicies,
	"a delivery limit comes later":             lateDeliveryLimit,
	"an overflow comes later":                  lateOverflow,
	"a length limit that loses nothing":        harmlessLimit,
	"a policy for one queue":                   narrowPolicy,
	"a time to live comes later":               lateTimeToLive,
	"queues expire":                            lateExpiry,
	"a queue is deleted":                       deletedQueue,
	"management shows a harmless policy":       managedPolicy("policies", ""),
	"management shows expires":                 managedPolicy("policies", "expires"),
	"management shows a long time to live":     managedPolicy("operator-policies", "message-ttl"),
	"management shows one queue's limit":       managedPolicy("policies", "delivery-limit"),
	"the management API's password is private": managementLogin,
}

// A rig is one test's prefix, and an ordinary client.
type rig struct {
	adaptertest.Rig
	url, management, prefix string
	conn                    *amqp.Connection
}

func newRig(t *testing.T, url, management string) *rig {
	r := &rig{Rig: adaptertest.New(t), url: url, management: management, prefix: fmt.Sprint(rand.Uint64())}
	r.conn = r.Must(amqp.Dial(url))
	t.Cleanup(func() { r.conn.Close() })
	return r
}

func (r *rig) options() rabbitmq.Options {
	return rabbitmq.Options{Prefix: r.prefix, MaxAttempts: 1, Lease: adaptertest.Patience, Timeout: adaptertest.Patience, ConnectTimeout: adaptertest.Patience}
}

func (r *rig) open() adapter.Broker     { return r.Opened(rabbitmq.Open(r.Ctx, r.url, r.options())) }
func (r *rig) queue(name string) string { return "ackward." + r.prefix + "." + name }

// send publishes as an ordinary producer.
func (r *rig) send(p amqp.Publishing) { r.sendTo("ackward."+r.prefix, "t", p) }

func (r *rig) sendTo(exchange, key string, p amqp.Publishing) {
	ch := r.Must(r.conn.Channel())
	defer ch.Close()
	r.OK(ch.Confirm(false))
	if !r.Must(ch.PublishWithDeferredConfirm(exchange, key, false, false, p)).Wait() {
		r.Fatal("the server turned a message down")
	}
}

// peek returns the first message of a queue, as an ordinary consumer gets it.
func (r *rig) peek(queue string) (d amqp.Delivery) {
	ch := r.Must(r.conn.Channel())
	defer ch.Close()
	select {
	case d = <-r.Must(ch.Consume(r.queue(queue), "", false, false, false, false, nil)):
	case <-r.Ctx.Done():
		r.Fatal("no message came from " + queue)
	}
	return d
}

func (r *rig) count(queue string) int {
	ch := r.Must(r.conn.Channel())
	defer ch.Close()
	return r.Must(ch.QueueDeclarePassive(r.queue(queue), true, false, false, false, nil)).Messages
}

// A policy is the definition of one.
type policy map[string]any

// apply sets a policy of a kind, which is "policies" or "operator-policies", on
// the prefix's queues whose names go on as pattern does. It returns how to remove it.
func (r *rig) apply(kind, pattern string, p policy) (remove func()) {
	path := fmt.Sprintf("%s/api/%s/%s/%s", r.management, kind, url.PathEscape("/"), r.prefix)
	call := func(method string, body []byte) {
		request := r.Must(http.NewRequestWithContext(r.Ctx, method, path, bytes.NewReader(body)))
		request.SetBasicAuth("guest", "guest")
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		r.OK(err)
		defer response.Body.Close()
		if response.StatusCode >= 300 {
			r.Fatalf("%s %s: %s", method, path, r.Must(io.ReadAll(response.Body)))
		}
	}
	call(http.MethodPut, r.Must(json.Marshal(policy{"pattern": "^" + regexp.QuoteMeta(r.queue("")) + pattern, "definition": p, "apply-to": "queues"})))
	return func() { call(http.MethodDelete, nil) }
}

// freePort picks below the range that the kernel hands out to outgoing
// connections, and above that of private servers.
func freePort(t *testing.T) string {
	for _, n := range rand.Perm(700) {
		port := strconv.Itoa(32000 + n)
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}
