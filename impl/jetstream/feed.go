package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
)

const (
	group    = "ackward"
	pullSize = 256
	ackEvery = time.Millisecond
	// ackWait recovers only an ack or delivery that was lost without a
	// disconnect. The window keeps the leases, and ignores repeats.
	ackWait = 30 * time.Second
)

var errGap = errors.New("a delivery was lost, or went to another process")

// A feed connects one subscription's window to its consumer on the server.
type feed struct {
	*driver
	name, topic string
	consumer    njs.Consumer
	pin         string // the last that this process had
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, ring func()) (remote.Store, error) {
	f := &feed{driver: d, name: remote.Name(name), topic: topic}
	if err := f.create(ctx); err != nil {
		return nil, err
	}
	return window.New(window.Config{Lease: d.config.Lease, Limit: d.prefetch, Ring: ring, Feed: f.run, Bury: f.bury}), nil
}

func (f *feed) bury(ctx context.Context, entries []window.Entry) error {
	letters, subject := make([]*nats.Msg, len(entries)), f.root+"dead."+f.name
	for i, e := range entries {
		letters[i] = f.copyOf(subject, e.Message, e.Raw.(nats.Header))
	}
	return f.store(ctx, letters...)
}

// run is one session: it lasts while this process sees every delivery.
func (f *feed) run(ctx context.Context, w *window.Window) error {
	lost := f.conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	defer f.conn.RemoveStatusListener(lost)
	s := &session{feed: f, window: w, lane: w.NewLane(), reconnects: f.conn.Stats().Reconnects}

	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return s.pull(taskCtx) })
	tasks.Go(func() error { return w.Report(taskCtx, ackEvery, s.sendAcks) })
	tasks.Go(func() error {
		select {
		case <-lost:
			return nats.ErrDisconnected
		case <-taskCtx.Done():
			return nil
		}
	})
	err := tasks.Wait()
	if ctx.Err() != nil {
		s.leave(ctx)
	}
	return explain(err)
}

type session struct {
	*feed
	window     *window.Window
	lane       *window.Lane
	reconnects uint64
	acks       []window.Ack
	lastAck    string // where the newest ack went

	delivered uint64 // the consumer's count of deliveries since its reset
	newest    uint64 // the highest stream sequence among them
}

// pull keeps one inbox for the whole session. The client's Fetch has one for
// each request, and so loses without a word what arrives late.
func (s *session) pull(ctx context.Context) error {
	// A channel, since NextMsg takes a message with the header "Status: 503" for
	// an error. It has room for several pulls, and a drop would show as a gap.
	arrivals := make(chan *nats.Msg, 4*pullSize)
	inbox, err := s.conn.ChanSubscribe(s.conn.NewInbox(), arrivals)
	if err != nil {
		return err
	}
	defer func() { _ = inbox.Unsubscribe() }() // which fails only without a connection
	period := s.config.Takeover() / 4
	for {
		if s.delivered == 0 {
			if err := s.rewind(ctx); err != nil {
				return err
			}
			s.window.SetOutage(nil)
		}
		// Only pulls keep the pin, so they go on, slowly, when the window is full.
		waiting, cancel := context.WithTimeout(ctx, period)
		room := s.window.Room(waiting)
		cancel()
		if err := s.fetch(ctx, inbox.Subject, arrivals, min(max(room, 1), pullSize), period); err != nil {
			return err
		}
	}
}

// rewind resets the consumer to its oldest unacked message, unless another
// process has it.
func (s *session) rewind(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.ConnectTimeout)
	defer cancel()
	info, err := s.consumer.Info(ctx)
	if errors.Is(err, njs.ErrConsumerNotFound) || errors.Is(err, njs.ErrStreamNotFound) {
		return s.create(ctx) // a server with memory storage has restarted
	}
	if err != nil {
		return err
	}
	if err := s.checkConsumer(info.Config); err != nil {
		return err
	}
	pinned := ""
	for _, g := range info.PriorityGroups {
		pinned = g.PinnedClientID
	}
	if pinned != s.pin {
		if s.pin = ""; pinned != "" {
			return nil
		}
	}
	if info.Delivered.Consumer > 0 {
		_, err = s.js.ResetConsumer(ctx, s.stream(), s.name)
	}
	return err
}

// fetch makes one pull request, and adds messages to the lane as they arrive.
func (s *session) fetch(ctx context.Context, inbox string, arrivals <-chan *nats.Msg, n int, period time.Duration) error {
	request, err := json.Marshal(map[string]any{"batch": n, "expires": period, "group": group, "id": s.pin})
	if err != nil {
		return err
	}
	if err := s.conn.PublishRequest(s.api+"CONSUMER.MSG.NEXT."+s.stream()+"."+s.name, inbox, request); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, period+2*s.config.Takeover())
	defer cancel()
	for range n {
		var msg *nats.Msg
		select {
		case msg = <-arrivals:
		case <-ctx.Done():
			return ctx.Err()
		}
		switch {
		case msg.Reply != "":
			if err := s.admit(msg); err != nil {
				return err
			}
		case msg.Header.Get("Status") == "408": // the request has expired
			return nil
		default:
			return fmt.Errorf("the server ended a pull: %s %s", msg.Header.Get("Status"), msg.Header.Get("Description"))
		}
	}
	return nil
}

// admit adds msg to the lane, unless it is a repeat. Order rests on the count:
// having seen every delivery since a reset, under one pin, this process has
// seen every unacked message before the newest.
func (s *session) admit(msg *nats.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	pinned := s.pin
	s.pin = msg.Header.Get(pinHeader)
	if s.delivered++; meta.Sequence.Consumer != s.delivered || s.delivered > 1 && s.pin != pinned {
		return errGap
	}
	ack := window.Ack{Seq: meta.Sequence.Stream, Reply: msg.Reply}
	if ack.Seq <= s.newest {
		s.lane.Repeat(ack)
		return nil
	}
	s.newest = ack.Seq
	s.lane.Add([]window.Entry{{Message: decode(msg.Header, msg.Data, ack.Seq, meta.Timestamp), Ack: ack, Copy: ack.Seq, Raw: msg.Header}})
	return nil
}

// sendAcks sends none after a reconnect, which may have lost earlier ones.
func (s *session) sendAcks() error {
	if s.conn.Stats().Reconnects != s.reconnects {
		return nats.ErrDisconnected
	}
	s.acks, _ = s.lane.Collect(s.acks[:0])
	for _, ack := range s.acks {
		if err := s.conn.Publish(ack.Reply, nil); err != nil {
			return err
		}
		s.lastAck = ack.Reply
	}
	return nil
}

// leave passes the last acks on, and lets another process take over at once.
// If that fails, the pin runs out and the messages come again.
func (s *session) leave(ctx context.Context) {
	ctx, cancel := s.config.Goodbye(ctx)
	defer cancel()
	if s.delivered == 0 || s.sendAcks() != nil {
		return
	}
	// Acks queue in the server, where the next reset could overtake them. It
	// answers a repeat of the last one only when it has applied them all.
	if s.lastAck != "" {
		_, _ = s.conn.RequestWithContext(ctx, s.lastAck, nil)
	}
	stream, err := s.js.Stream(ctx, s.stream())
	if err == nil {
		_ = stream.UnpinConsumer(ctx, s.name, group)
	}
}
