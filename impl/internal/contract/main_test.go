// Package contract holds the tests that all five adapters must pass, each on
// its real server.
package contract

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/internal/catalog"
	"github.com/ackward-dev/ackward/model"
)

func TestMain(m *testing.M) {
	code := m.Run()
	// Some clients end their goroutines a little after Close, and goleak waits less than a second.
	for deadline := time.Now().Add(patience); code == 0; {
		err := goleak.Find()
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			fmt.Println(err)
			code = 1
		}
	}
	os.Exit(code)
}

// patience bounds a wait for something that must happen.
const patience = time.Minute

// The heavy servers come first and alone: two at once starve a small machine.
func TestRabbitMQ(t *testing.T) {
	suite(t, "rabbitmq", catalog.Config{AdapterSettings: map[string]string{"unordered": "true"}}, model.OutOfOrder)
}

func TestKafka(t *testing.T) {
	// A message that the group has skipped is late, and not lost, if a consumer still had it in hand.
	suite(t, "kafka", catalog.Config{AdapterSettings: map[string]string{"commit-on-poll": "true"}}, model.Lost, model.OutOfOrder)
}

func TestJetStream(t *testing.T) {
	t.Parallel()
	suite(t, "jetstream", catalog.Config{AdapterSettings: map[string]string{"memory": "true"}}, model.Lost)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	suite(t, "redis", catalog.Config{ServerSettings: map[string]string{"appendonly": "no"}}, model.Lost)
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	suite(t, "postgres", catalog.Config{AdapterSettings: map[string]string{"unlogged": "true"}}, model.Lost)
}

var contract = map[string]func(*rig){
	"any bytes get through":            anyBytes,
	"bad input is refused":             badInput,
	"large batches keep their order":   largeBatch,
	"small publishes overlap":          smallPublishes,
	"a subscription starts at its end": subscriptionStart,
	"a stuck key holds up no other":    stuckKey,
	"a repeated id is stored once":     repeatedID,
	"drop removes one prefix":          drop,
	"a dropped name is free at once":   reuse,
	"leases":                           leases,
	"part of a batch is settled":       partOfABatch,
	"two turns of one message":         twoTurns,
	"closing is not a failure":         closingIsFree,
	"dead letters":                     deadLetters,
	"failures count as declared":       failuresAcrossProcesses,
	"processes share a subscription":   processes,
	"a silent process is replaced":     silentProcess,
	"close ends calls":                 closeEndsCalls,
	"a publish ends with its context":  fullSocket,
	"an absent server is an error":     absentServer,
	"headers are kept":                 headersAreKept,
	"a delivery can be republished":    republish,
	"bad headers are refused":          badHeaders,
	"a delay never ends early":         neverEarly,
	"a delay holds up nothing":         delayHoldsUpNothing,
	"a delay is owed from the call":    delayIsOwedAtTheCall,
	"a bad delay is refused":           badDelay,
	"TLS":                              secure,
}

// suite runs everything on one server. The unsafe configuration must be caught
// with a violation of one of the given kinds.
func suite(t *testing.T, name string, unsafe catalog.Config, kinds ...model.Kind) {
	target := start(t, catalog.Config{Broker: name})
	if unsafe.Broker = name; name == "rabbitmq" || name == "kafka" {
		unsafe.URL = target.Server().DirectURL() // these need no kill, which saves a start
	}
	// These mostly wait, so they run together however few the cores.
	var tests sync.WaitGroup
	slots := make(chan struct{}, len(contract))
	if name == "kafka" {
		// A cold server makes all the topics that it was asked for before it serves
		// any, which on a busy machine takes longer than a call may.
		slots = make(chan struct{}, 6)
	}
	for title, test := range contract {
		tests.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(title, func(t *testing.T) { test(newRig(t, name, target)) })
		})
	}
	tests.Go(func() { t.Run("an unsafe configuration is caught", func(t *testing.T) { breaks(t, unsafe, kinds) }) })
	tests.Wait()
	if name == "kafka" {
		t.Run("particular", func(t *testing.T) { kafkaSuite(t, target) })
	}
	t.Run("a new subscription survives a kill", func(t *testing.T) {
		if name == "kafka" { // this needs a restart too
			defer t.Run("a log that was cut short is reported", logCutShort(newKafkaRig(t, target)))
		}
		earlyKill(newRig(t, name, target))
	})
	t.Run("a delay survives a kill", func(t *testing.T) { delayIsDurable(newRig(t, name, target)) })
	t.Run("every fault", func(t *testing.T) { holds(t, target) })
}

// patient keeps a busy machine from passing for an absent server.
func patient(c catalog.Config) catalog.Config {
	settings := map[string]string{"connect-timeout": patience.String()}
	maps.Copy(settings, c.AdapterSettings)
	c.AdapterSettings = settings
	return c
}

func start(t *testing.T, c catalog.Config) *catalog.Target {
	t.Helper()
	target, err := catalog.Start(t.Context(), patient(c))
	if (errors.Is(err, server.ErrNotInstalled) || errors.Is(err, errors.ErrUnsupported)) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := target.Close(); err != nil {
			t.Error(err)
		}
	})
	return target
}

// A rig is one test's prefix on a server.
type rig struct {
	*testing.T
	ctx    context.Context
	name   string
	target *catalog.Target
	setup  catalog.Setup
}

func newRig(t *testing.T, name string, target *catalog.Target) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	r := &rig{T: t, ctx: ctx, name: name, target: target, setup: catalog.Setup{Prefix: catalog.FreshPrefix(), Lease: patience}}
	t.Cleanup(func() {
		defer cancel()
		r.ok(r.open().Drop(ctx))
	})
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open returns a broker with connections of its own, as another process would have.
func (r *rig) open() adapter.Broker {
	r.Helper()
	b, err := r.target.Open(r.ctx, r.setup)
	r.ok(err)
	r.Cleanup(func() { b.Close() })
	return b.(adapter.Broker)
}

func (r *rig) subscribe(b model.Broker, topic, name string) model.Consumer {
	r.Helper()
	c, err := b.Subscribe(r.ctx, topic, name)
	r.ok(err)
	return c
}

func (r *rig) publish(b model.Broker, key string, ids ...string) {
	r.Helper()
	var msgs []model.Message
	for _, id := range ids {
		msgs = append(msgs, model.Message{ID: id, Topic: "t", Key: key})
	}
	r.ok(b.Publish(r.ctx, msgs...))
}

func (r *rig) receive(c model.Consumer) model.Delivery {
	r.Helper()
	into := make([]model.Delivery, 1)
	_, err := c.Receive(r.ctx, into)
	r.ok(err)
	return into[0]
}

func (r *rig) expect(c model.Consumer, id string) model.Delivery {
	r.Helper()
	d := r.receive(c)
	if d.ID != id {
		r.Fatalf("received %.64q, want %.64q", d.ID, id)
	}
	return d
}

// refused checks that err is a refusal that names its cause.
func (r *rig) refused(err error, cause string) {
	r.Helper()
	if !errors.Is(err, model.ErrRefused) || !strings.Contains(fmt.Sprint(err), cause) {
		r.Errorf("got %v, want a refusal with %q", err, cause)
	}
}
