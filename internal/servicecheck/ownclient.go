package servicecheck

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/engine"
	"github.com/ackward-dev/ackward/model"
)

// OwnClient is props.OwnClient. With one, the world sees no delivery and no
// ack: only the service's other calls, and the broker's backlog.
type OwnClient struct {
	Server   chaos.Server
	Feed     func(ctx context.Context, prefix string) (Feed, error)
	Patience time.Duration
}

// Feed is props.Feed.
type Feed interface {
	Publish(ctx context.Context, m model.Message) error
	Backlog(ctx context.Context) (int, error)
	Close() error
}

// farewell is how long a dead instance's client gets to close.
const farewell = 5 * time.Second

var (
	networkFaults = chaos.SetOf(chaos.NetCut, chaos.NetStall, chaos.RepliesLost)
	// A run on real time is dear, so each takes its faults from one group, in turn.
	faultGroups = []chaos.Faults{
		chaos.SetOf(chaos.Crash),
		chaos.SetOf(chaos.ConnectionBroken, chaos.TxConflict, chaos.CallFailed, chaos.HTTPUnavailable, chaos.HandlerError, chaos.PublishLost),
		chaos.SetOf(chaos.CommitReplyLost, chaos.CallReplyLost, chaos.ConfirmLost, chaos.AckLost).Union(networkFaults),
		chaos.SetOf(chaos.GracefulStop, chaos.Outage),
		chaos.SetOf(chaos.Stall, chaos.Crash),
		chaos.AllFaults,
	}
)

// aim makes the n'th run on real time, from 1, likely to meet a few faults.
func aim(random engine.Random, n int) engine.Random {
	random.Faults = random.Faults.Intersect(faultGroups[(n-1)%len(faultGroups)])
	random.FaultRate, random.MaxFaults = 0.4, 3
	return random
}

// realPatience outlasts Kafka's default session, or else a lease of the usual length.
func (s *Spec) realPatience() time.Duration {
	if s.Own != nil {
		return cmp.Or(s.Own.Patience, time.Minute)
	}
	return 32 * time.Second
}

// ask makes a call of the feed's, whose failure ends the check.
func (w *world) ask(what string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), w.patience)
	defer cancel()
	if err := call(ctx); err != nil {
		w.refuse(fmt.Errorf("the feed could not %s: %w", what, err))
	}
}

func (w *world) openFeed() error {
	if w.spec.Own == nil {
		return nil
	}
	w.prefix = "ackward-" + strings.ToLower(rand.Text()[:10]) + "-"
	w.ask("create the topics", func(ctx context.Context) error {
		feed, err := w.spec.Own.Feed(ctx, w.prefix)
		if err == nil {
			w.feed = feed
		}
		return err
	})
	return w.mistake
}

func (w *world) closeFeed(instances []*Instance) {
	if w.feed == nil {
		return
	}
	for _, in := range instances {
		in.awaitLoops()
	}
	w.disturbances.Wait()
	if err := w.feed.Close(); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.mistake = cmp.Or(w.mistake, fmt.Errorf("the feed could not close: %w", err))
	}
}

func (in *Instance) awaitLoops() {
	for deadline := time.Now().Add(farewell); in.loops.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// disturb has the network suffer f for as long as during runs.
func (w *world) disturb(f chaos.Fault, during func()) {
	ctx, heal := context.WithCancel(context.Background())
	done := w.expect()
	w.disturbances.Go(func() {
		defer done()
		_ = w.spec.Own.Server.Inject(ctx, f, w.patience) // healing ends it with an error
	})
	time.Sleep(10 * time.Millisecond) // for it to take hold
	w.disturbances.Go(func() {
		defer heal()
		during()
	})
}

// crashWithClient cuts the network while the dead instance's client closes, or
// it would commit and flush as no crashed process can.
func (in *Instance) crashWithClient() {
	w := in.world
	w.disturb(chaos.NetCut, func() {
		if in.kill(true) {
			in.awaitLoops()
			w.launch(in.part)
		}
	})
	<-in.killed
}

// queueForFeed makes a unit of an input message, and sends it unless the run is serial.
func (w *world) queueForFeed(item int) {
	m := w.input[item].Message
	w.mu.Lock()
	u := &unit{Message: m, sub: w.subscription(m.Topic), label: m.ID, item: item + 1}
	w.units = append(w.units, u)
	w.mu.Unlock()
	if !w.serial {
		w.feedIn(u)
	}
}

func (w *world) feedIn(u *unit) {
	w.run.Record(model.Event{Op: model.OpPublish, ID: u.ID, Key: u.Key, Topic: u.Topic, By: "publisher"})
	w.ask("publish "+u.ID, func(ctx context.Context) error { return w.feed.Publish(ctx, u.Message) })
	w.mu.Lock()
	defer w.mu.Unlock()
	u.state = done
	w.stir()
}

// received returns the unit of a message that has reached a tracked handler, or nil.
func (w *world) received(in *Instance, m model.Message) *unit {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.units, func(u *unit) bool { return u.sub != nil && u.ID == m.ID })
	if at < 0 { // the service has published it by itself
		at, w.units = len(w.units), append(w.units, &unit{Message: m, sub: w.subscription(m.Topic), label: m.ID, state: done})
	}
	u := w.units[at]
	if u.turns++; in.state() != dead {
		e := u.event(model.OpStep, in.name)
		e.Note = &model.Note{Text: "receives " + u.label}
		w.run.Record(e)
	}
	return u
}

// emptied waits until the broker has no backlog and the service takes a breath,
// or else until nothing has happened for limit.
func (w *world) emptied(limit time.Duration) bool {
	since, seen := time.Now(), int64(-1)
	for !w.over.Load() && w.run.Err() == nil && time.Since(since) < limit {
		backlog := 0
		w.ask("count the backlog", func(ctx context.Context) (err error) {
			backlog, err = w.feed.Backlog(ctx)
			return err
		})
		w.rest(w.quiet/10, nil)
		progress := w.progress.Load()
		if progress != seen+1 { // rest itself counts once
			since = time.Now()
		} else if backlog == 0 && w.unfinished() == nil || backlog == 0 && w.serial {
			return true
		}
		seen = progress
	}
	return false
}

// feedAlone has the service handle u before anything else arrives.
func (w *world) feedAlone(u *unit) {
	if w.feedIn(u); !w.emptied(w.patience) {
		w.refuse(fmt.Errorf("without any fault, %s is still in the backlog after %v: does the service read from env.BrokerURL, and put env.Prefix before its topic?", u.ID, w.patience))
	}
}

// drain waits for the broker to deliver all that it has, and reports whether the outcome is then settled.
func (w *world) drain(settled func() bool) bool {
	empty := w.emptied(w.quiet)
	w.run.Calm()
	if !empty && settled() {
		// The work is done and an ack was lost. A restart shows what its repeat does.
		w.mu.Lock()
		instances := slices.Clone(w.instances)
		w.mu.Unlock()
		for _, in := range instances {
			in.stop()
		}
	}
	// An empty backlog is no proof of a loss: the client may hold a message and be backing off.
	for start := time.Now(); !w.over.Load() && w.run.Err() == nil; empty = w.emptied(w.patience) {
		switch waited := time.Since(start) > w.patience; {
		case (empty || waited) && settled():
			return true
		case waited && empty:
			return false
		case waited:
			w.find(model.Stuck, nil, "the service has stopped consuming\nthe broker still has a backlog %v after the last fault", w.patience)
		}
	}
	return false
}
