package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/watch"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Under the root of a prefix, the subjects are:
//
//	topic.T  messages published to topic T
//	back.S   dead letters sent back to subscription S
//	dead.S   the dead letters of S, in a stream of their own
const (
	topicField  = "ackward.topic" // in a consumer's metadata
	formatField = "ackward.format"
	format      = "1"
)

// errNoCluster is the server's code for replicas without a cluster.
const errNoCluster njs.ErrorCode = 10074

type driver struct {
	conn         *nats.Conn
	js           njs.JetStream
	api          string       // the start of the API's subjects
	settings     *watch.Watch // runs checkStreams
	config       remote.Config
	root         string
	storage      njs.StorageType
	replicas     int
	prefetch     int
	maxPayload   int
	survivesKill bool
	life         context.Context
	sever        context.CancelFunc
}

func (d *driver) stream() string     { return "ackward_" + d.config.Prefix }
func (d *driver) deadStream() string { return d.stream() + "_dead" }

func (d *driver) streamConfigs() []njs.StreamConfig {
	return []njs.StreamConfig{
		{Name: d.stream(), Subjects: []string{d.root + "topic.*", d.root + "back.*"}, Retention: njs.InterestPolicy},
		{Name: d.deadStream(), Subjects: []string{d.root + "dead.*"}},
	}
}

// createStreams makes the streams that are missing, and returns both, the main one first.
func (d *driver) createStreams(ctx context.Context) (streams [2]njs.Stream, err error) {
	for i, c := range slices.Backward(d.streamConfigs()) {
		if streams[i], err = d.js.Stream(ctx, c.Name); errors.Is(err, njs.ErrStreamNotFound) {
			streams[i], err = d.createStream(ctx, c)
		}
		if err != nil {
			return streams, fmt.Errorf("stream %s: %w", c.Name, err)
		}
		have := streams[i].CachedInfo().Config
		if have.Metadata[formatField] != format {
			return streams, fmt.Errorf("stream %s has format %q, and this version reads only %s", c.Name, have.Metadata[formatField], format)
		}
		if err := checkStream(have, c); err != nil {
			return streams, err
		}
	}
	return streams, nil
}

// createStream finds out by trying whether JetStream is clustered. The name of
// the server's cluster does not tell: a lone leaf node has one, and may also
// pass requests on to a hub.
func (d *driver) createStream(ctx context.Context, c njs.StreamConfig) (njs.Stream, error) {
	c.Storage, c.Replicas, c.Metadata = d.storage, cmp.Or(d.replicas, 3), map[string]string{formatField: format}
	c.Discard = njs.DiscardNew // at a limit, the default drops unacked messages
	stream, err := d.js.CreateStream(ctx, c)
	if cause, ok := errors.AsType[*njs.APIError](err); ok && cause.ErrorCode == errNoCluster && d.replicas == 0 {
		c.Replicas = 1
		return d.js.CreateStream(ctx, c)
	}
	return stream, err
}

// Pipelines marks a [remote.Pipeliner]: the server syncs each message by itself.
func (*driver) Pipelines() {}

// Publish sends the messages in waves, with at most one of each key in a wave:
// the server may turn one message down and accept the next.
func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	name := remote.Name(topic)
	subject := d.root + "topic." + name
	var waves [][]*nats.Msg
	depth := make(map[string]int, len(msgs))
	for _, m := range msgs {
		n := depth[m.Key]
		if m.Key != "" {
			depth[m.Key]++
		}
		if n == len(waves) {
			waves = append(waves, nil)
		}
		msg := encode(subject, m)
		msg.Header[njs.MsgIDHeader] = []string{name + "/" + msg.Header[idHeader][0]}
		waves[n] = append(waves[n], msg)
	}
	if err := d.settings.Err(ctx); err != nil {
		return err
	}
	for _, wave := range waves {
		if err := d.send(ctx, wave...); err != nil {
			return err
		}
	}
	return nil
}

// send returns nil once the server has stored all of msgs.
func (d *driver) send(ctx context.Context, msgs ...*nats.Msg) error {
	futures := make([]njs.PubAckFuture, len(msgs))
	for i, msg := range msgs {
		var err error
		if futures[i], err = d.js.PublishMsgAsync(msg, njs.WithRetryAttempts(0)); err != nil {
			return explain(err)
		}
	}
	for _, f := range futures {
		select {
		case <-f.Ok():
		case err := <-f.Err():
			if errors.Is(err, njs.ErrNoStreamResponse) {
				_, again := d.createStreams(ctx) // for the next call, if a restart lost them
				// The cause is only quoted: other messages of the call may be stored.
				return errors.New(cmp.Or(again, err).Error())
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// store is send for copies, whose originals are about to be removed.
func (d *driver) store(ctx context.Context, msgs ...*nats.Msg) error {
	if err := d.settings.Err(ctx); err != nil {
		return err
	}
	return d.send(ctx, msgs...)
}

// explain rewords the client's error for having no connection.
func explain(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("the connection is lost, and is being made again")
	}
	return err
}

// eachDead visits the dead letters of a subscription until visit returns false.
func (d *driver) eachDead(ctx context.Context, name string, visit func(njs.Stream, *njs.RawStreamMsg, model.Message) (bool, error)) error {
	name = remote.Name(name)
	consumer, err := d.js.Consumer(ctx, d.stream(), name)
	if errors.Is(err, njs.ErrConsumerNotFound) {
		return remote.ErrNoSubscription
	} else if err != nil {
		return explain(err)
	}
	stream, err := d.js.Stream(ctx, d.deadStream())
	if err != nil {
		return err
	}
	// Only up to the present end: a letter that is sent back may die again.
	for seq, more := uint64(1), true; more; {
		raw, err := stream.GetMsg(ctx, seq, njs.WithGetMsgSubject(d.root+"dead."+name))
		if errors.Is(err, njs.ErrMsgNotFound) || err == nil && raw.Sequence > stream.CachedInfo().State.LastSeq {
			break
		} else if err != nil {
			return err
		}
		m := decode(raw.Header, raw.Data, raw.Sequence, raw.Time)
		m.Topic = topicOf(consumer.CachedInfo().Config)
		if more, err = visit(stream, raw, m); err != nil {
			return err
		}
		seq = raw.Sequence + 1
	}
	return nil
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	letters := window.Letters{Limit: limit}
	err := d.eachDead(ctx, name, func(_ njs.Stream, _ *njs.RawStreamMsg, m model.Message) (bool, error) { return letters.Add(m), nil })
	return letters.List, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	distinct := window.Letters{Limit: math.MaxInt}
	return d.eachDead(ctx, name, func(stream njs.Stream, raw *njs.RawStreamMsg, m model.Message) (bool, error) {
		if !ids[m.ID] {
			return true, nil
		}
		sent := len(distinct.List)
		if distinct.Add(m); len(distinct.List) > sent {
			if err := d.store(ctx, d.copyOf(d.root+"back."+remote.Name(name), m, raw.Header)); err != nil {
				return false, err
			}
		}
		return true, stream.DeleteMsg(ctx, raw.Sequence)
	})
}

func (d *driver) Drop(ctx context.Context) error {
	for _, name := range []string{d.stream(), d.deadStream()} {
		if err := d.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, njs.ErrStreamNotFound) {
			return explain(err)
		}
	}
	return nil
}

func (d *driver) Close() error {
	d.config.CloseWithin(d.conn.Close, d.sever)
	d.settings.Stop()
	return nil
}
