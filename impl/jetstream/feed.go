package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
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
	consumer    njs.Consumer // remembers the pin
	pin         string
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, ring func()) (remote.Store, error) {
	f := &feed{driver: d, name: remote.Name(name), topic: topic}
	if err := f.create(ctx); err != nil {
		return nil, err
	}
	return window.New(window.Config{Lease: d.config.Lease, Limit: d.prefetch, Ring: ring, Feed: f.run, Bury: f.bury}), nil
}

func (f *feed) bury(ctx context.Context, msgs []model.Message) error {
	letters := make([]*nats.Msg, len(msgs))
	for i, m := range msgs {
		letters[i] = encode(f.root+"dead."+f.name, m)
	}
	return f.send(ctx, letters...)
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

	delivered uint64 // the consumer's count of deliveries since its reset
	newest    uint64 // the highest stream sequence among them
}

func (s *session) pull(ctx context.Context) error {
	period := s.config.Takeover() / 4
	for ctx.Err() == nil {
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
		if err := s.fetch(ctx, min(max(room, 1), pullSize), period); err != nil {
			return err
		}
	}
	return nil
}

// rewind resets the consumer to its oldest unacked message, unless another
// process has it.
func (s *session) rewind(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	info, err := s.consumer.Info(ctx)
	if errors.Is(err, njs.ErrConsumerNotFound) || errors.Is(err, njs.ErrStreamNotFound) {
		return s.create(ctx) // a server with memory storage has restarted
	}
	if err != nil {
		return err
	}
	for _, g := range info.PriorityGroups {
		if g.PinnedClientID != "" && g.PinnedClientID != s.pin {
			return nil
		}
	}
	if info.Delivered.Consumer > 0 {
		_, err = s.js.ResetConsumer(ctx, s.stream(), s.name)
	}
	return err
}

// fetch makes one pull request, and adds messages to the lane as they arrive.
func (s *session) fetch(ctx context.Context, n int, period time.Duration) error {
	batch, err := s.consumer.Fetch(n, njs.FetchMaxWait(period), njs.FetchPriorityGroup(group))
	if err != nil {
		return err
	}
	msgs := batch.Messages()
	entries := make([]window.Entry, 0, n)
	for {
		var msg njs.Msg
		select {
		case msg = <-msgs:
		case <-ctx.Done():
			return nil
		}
		if msg == nil {
			return batch.Error()
		}
		if entries, err = s.admit(entries, msg); err != nil {
			return err
		}
		if len(msgs) == 0 {
			s.lane.Add(entries)
			entries = entries[:0]
		}
	}
}

// admit appends msg to entries, unless it is a repeat. Order rests on the
// count: having seen every delivery since a reset, under one pin, this process
// has seen every unacked message before the newest.
func (s *session) admit(entries []window.Entry, msg njs.Msg) ([]window.Entry, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return nil, err
	}
	pinned := s.pin
	s.pin = msg.Headers().Get("Nats-Pin-Id")
	if s.delivered++; meta.Sequence.Consumer != s.delivered || s.delivered > 1 && s.pin != pinned {
		return nil, errGap
	}
	seq := meta.Sequence.Stream
	e := window.Entry{Ack: window.Ack{Seq: seq, Reply: msg.Reply()}}
	if seq > s.newest {
		s.newest = seq
		e.Message = decode(msg.Headers(), msg.Data(), seq)
		return append(entries, e), nil
	}
	s.lane.Add(entries)
	s.lane.Repeat(e.Ack)
	return entries[:0], nil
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
	}
	return nil
}

// leave passes the last acks on, and lets another process take over at once.
// If that fails, the pin runs out and the messages come again.
func (s *session) leave(ctx context.Context) {
	ctx, cancel := remote.Goodbye(ctx)
	defer cancel()
	if s.delivered == 0 || s.sendAcks() != nil {
		return
	}
	stream, err := s.js.Stream(ctx, s.stream())
	if err == nil {
		_ = stream.UnpinConsumer(ctx, s.name, group)
	}
}
