package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
)

// ackEvery spaces the acks, each of which the server syncs, but not so far that
// it runs out of messages that it may send.
func (d *driver) ackEvery() time.Duration {
	return min(10*time.Millisecond, time.Duration(d.prefetch)*2*time.Microsecond)
}

// A feed connects one subscription's window to its queue.
type feed struct {
	*driver
	name string
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, ring func()) (remote.Store, error) {
	var lost error
	if err := d.insist(ctx, func() error {
		if err := d.checkStoring(ctx); err != nil {
			return err
		}
		if err := d.checkReading(ctx); err != nil {
			return err
		}
		return d.register(ctx, topic, name, &lost)
	}); err != nil || lost != nil {
		return nil, cmp.Or(err, lost)
	}
	f := &feed{d, name}
	return window.New(window.Config{
		Lease: d.config.Lease, Limit: d.prefetch, Unordered: d.unordered, Ring: ring, Feed: f.run, Bury: f.bury,
	}), nil
}

func (f *feed) bury(ctx context.Context, entries []window.Entry) error {
	letters := make([]amqp.Publishing, len(entries))
	for i, e := range entries {
		if raw, ok := e.Raw.(*amqp.Delivery); ok {
			letters[i] = f.letterOf(raw)
		} else {
			letters[i] = encode(e.Message, amqp.Persistent)
		}
	}
	return f.store(ctx, f.dead(f.name), letters)
}

// run is one session, which lasts as long as its channel.
func (f *feed) run(ctx context.Context, w *window.Window) error {
	if err := f.insist(ctx, func() error { return f.checkReading(ctx) }); err != nil {
		return err
	}
	ch, err := openChannel(ctx, f.line.consuming)
	if err != nil {
		return err
	}
	// Closed and never cancelled: a cancel would let the next process begin
	// before the messages held here are back in the queue.
	defer ch.Close()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := ch.Qos(f.prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(f.queue(f.name), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	w.SetOutage(nil)

	lane := w.NewLane()
	var acks []window.Ack
	sendAcks := func() error {
		var floor uint64
		acks, floor = lane.Collect(acks[:0])
		return ackAll(ch, acks, floor)
	}
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return w.Report(taskCtx, f.ackEvery(), sendAcks) })
	tasks.Go(func() error {
		if f.fill(taskCtx, lane, deliveries); taskCtx.Err() != nil {
			return nil
		}
		select {
		case cause := <-closed:
			return cmp.Or(cause, amqp.ErrClosed)
		default:
			return errors.New("the server cancelled the consumer")
		}
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return sendAcks()
}

// fill adds deliveries to lane until they or ctx end.
func (f *feed) fill(ctx context.Context, lane *window.Lane, deliveries <-chan amqp.Delivery) {
	namer := namer{feed: f}
	for {
		select {
		case d, ok := <-deliveries:
			if !ok {
				return
			}
			if e := entryOf(&d); e.ID != "" {
				lane.Add([]window.Entry{e})
			} else {
				lane.Add(namer.entries(ctx, gather(d, deliveries)))
			}
		case <-ctx.Done():
			return
		}
	}
}

func entryOf(d *amqp.Delivery) window.Entry {
	e := window.Entry{Message: decode(d), Seq: d.DeliveryTag}
	if !plain(d) {
		n, _ := d.Headers[copyHeader].(int64)
		e.Copy, e.Raw = uint64(n), new(*d)
	}
	return e
}

// ackAll acks the tags below floor with one frame, and the rest one by one.
func ackAll(ch channel, acks []window.Ack, floor uint64) error {
	var last uint64
	for _, ack := range acks {
		if ack.Seq < floor {
			last = max(last, ack.Seq)
		}
	}
	if last > 0 {
		if err := ch.Ack(last, true); err != nil {
			return err
		}
	}
	for _, ack := range acks {
		if ack.Seq >= floor {
			if err := ch.Ack(ack.Seq, false); err != nil {
				return err
			}
		}
	}
	return nil
}
