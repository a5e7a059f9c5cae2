package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/service/finding"
	"github.com/ackward-dev/ackward/internal/service/queue"
	"github.com/ackward-dev/ackward/model"
)

// OwnClient is props.OwnClient.
type OwnClient struct {
	Server   chaos.Server
	URL      string
	Feed     func(ctx context.Context, prefix string) (Feed, error)
	Patience time.Duration
}

// Feed is props.Feed.
type Feed interface {
	Publish(ctx context.Context, m model.Message) error
	Backlog(ctx context.Context) (int, error)
	Close() error
}

// NetworkFaults are those that strike between a service and a real broker.
var NetworkFaults = chaos.SetOf(chaos.NetCut, chaos.NetStall, chaos.RepliesLost)

// closeTimeout is how long a dead instance's client gets to close.
const closeTimeout = 5 * time.Second

// realBroker is the transport of a service with a client of its own. The world
// then sees no delivery and no ack: only the service's other calls, and the broker's backlog.
type realBroker struct {
	*world
	*OwnClient
	// The broker has the run's topics under prefix, and takes its input through feed.
	feed         Feed
	prefix       string
	disturbances sync.WaitGroup
}

func (b *realBroker) address() (url, prefix string) { return b.URL, b.prefix }
func (b *realBroker) check(string) error            { return nil }
func (b *realBroker) faults() chaos.Faults          { return b.Server.Faults().Intersect(NetworkFaults) }
func (b *realBroker) strike(f chaos.Fault)          { b.disturb(f, func() { time.Sleep(b.outage) }) }

// ask makes a call of the feed's, whose failure ends the check.
func (b *realBroker) ask(what string, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), b.patience)
	defer cancel()
	if err = call(ctx); err != nil {
		err = fmt.Errorf("the feed could not %s: %w", what, err)
		b.refuse(err)
	}
	return err
}

func (b *realBroker) open() error {
	b.prefix = "ackward-" + strings.ToLower(rand.Text()[:10]) + "-"
	return b.ask("create the topics", func(ctx context.Context) error {
		feed, err := b.Feed(ctx, b.prefix)
		if err == nil {
			b.feed = feed
		}
		return err
	})
}

func (b *realBroker) close(instances []*Instance) {
	if b.feed == nil {
		return
	}
	for _, in := range instances {
		in.awaitLoops()
	}
	b.disturbances.Wait()
	if err := b.feed.Close(); err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.result.Mistake = cmp.Or(b.result.Mistake, fmt.Errorf("the feed could not close: %w", err))
	}
}

func (in *Instance) awaitLoops() {
	for deadline := time.Now().Add(closeTimeout); in.loops.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// disturb has the network suffer f for as long as during runs.
func (b *realBroker) disturb(f chaos.Fault, during func()) {
	ctx, heal := context.WithCancel(context.Background())
	done := b.expect()
	b.disturbances.Go(func() {
		defer done()
		_ = b.Server.Inject(ctx, f, b.patience) // healing ends it with an error
	})
	time.Sleep(10 * time.Millisecond) // for it to take hold
	b.disturbances.Go(func() {
		defer heal()
		during()
	})
}

// crash cuts the network while the dead instance's client closes, or it would
// commit and flush as no crashed process can.
func (b *realBroker) crash(in *Instance) {
	b.disturb(chaos.NetCut, func() {
		if in.kill(true) {
			in.awaitLoops()
			b.launch(in.part)
		}
	})
	<-in.killed
}

func (b *realBroker) send(items []int) {
	for _, i := range items {
		m := b.Items[i].Message
		b.mu.Lock()
		u := b.add(m, b.queue.Subscription(m.Topic), m.ID, i+1)
		if b.mu.Unlock(); b.serial == nil {
			b.feedIn(u)
		}
	}
}

func (b *realBroker) feedIn(u *Unit) {
	b.run.Record(model.Event{Op: model.OpPublish, ID: u.ID, Key: u.Key, Topic: u.Topic, By: "publisher"})
	_ = b.ask("publish "+u.ID, func(ctx context.Context) error { return b.feed.Publish(ctx, u.Message) }) // a failure ends the run
	b.mu.Lock()
	defer b.mu.Unlock()
	u.State = queue.Done
	b.activity.stir()
}

func (b *realBroker) serve(u *Unit) bool {
	if b.feedIn(u); !b.emptied(b.patience) {
		b.refuse(fmt.Errorf("without any fault, %s is still in the backlog after %v: does the service read from env.BrokerURL, and put env.Prefix before its topic?", u.ID, b.patience))
	}
	return false
}

func (b *realBroker) inHand(in *Instance, _ *queue.Subscription, m model.Message) *Unit {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.units, func(u *Unit) bool { return !u.IsRequest() && u.ID == m.ID })
	if at < 0 { // the service has published it by itself
		at = len(b.units)
		b.add(m, b.queue.Subscription(m.Topic), m.ID, 0).State = queue.Done
	}
	u := b.units[at]
	if u.Turns++; in.state() != dead {
		e := u.event(model.OpStep, in.name)
		e.Note = &model.Note{Text: "receives " + u.Label}
		b.run.Record(e)
	}
	return u
}

// emptied waits until the broker has no backlog and the service takes a breath,
// or else until nothing has happened for limit.
func (b *realBroker) emptied(limit time.Duration) bool {
	since, seen := time.Now(), int64(-1)
	for b.goesOn() && time.Since(since) < limit {
		backlog := 0
		_ = b.ask("count the backlog", func(ctx context.Context) (err error) { // a failure ends the run
			backlog, err = b.feed.Backlog(ctx)
			return err
		})
		b.rest(b.quiet/10, nil)
		progress := b.activity.progress.Load()
		if progress != seen+1 { // rest itself counts once
			since = time.Now()
		} else if backlog == 0 && (b.unfinished() == nil || b.serial != nil) {
			return true
		}
		seen = progress
	}
	return false
}

// drain waits for the broker to deliver all that it has.
func (b *realBroker) drain(settled func() bool) (done, patient bool) {
	empty := b.emptied(b.quiet)
	b.run.Calm()
	lostAck := !empty && settled()
	b.mu.Lock()
	instances := slices.Clone(b.instances)
	b.result.Rests = nil // a rest with a backlog proves nothing
	b.mu.Unlock()
	for _, in := range instances {
		if lostAck { // the work is done, and a restart shows what its repeat does
			in.stop()
		}
	}
	// An empty backlog is no proof of a loss: the client may hold a message and be backing off.
	for start := time.Now(); b.goesOn(); empty = b.emptied(b.patience) {
		switch waited := time.Since(start) > b.patience; {
		case (empty || waited) && settled():
			return true, true
		case waited && empty:
			return false, true
		case waited:
			b.find(finding.New(finding.NeverReceived, "the service has stopped consuming\nthe broker still has a backlog %v after the last fault", b.patience))
		}
	}
	return false, true
}
