package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/nats-io/nats.go"
	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// Under the root of a prefix, the subjects are:
//
//	topic.T  messages published to topic T
//	back.S   dead letters sent back to subscription S
//	dead.S   the dead letters of S, in a stream of their own
//
// Ids, keys and topics travel in headers, percent-encoded.
const (
	idHeader    = "Ackward-Id"
	keyHeader   = "Ackward-Key"
	topicField  = "ackward.topic" // in a consumer's metadata
	formatField = "ackward.format"
	format      = "1"
)

type driver struct {
	conn     *nats.Conn
	js       njs.JetStream
	config   remote.Config
	root     string
	storage  njs.StorageType
	replicas int
	prefetch int
	life     context.Context
	sever    context.CancelFunc
}

func (d *driver) stream() string     { return "ackward_" + d.config.Prefix }
func (d *driver) deadStream() string { return d.stream() + "_dead" }

// createStreams makes the streams that are missing, and returns the main one.
func (d *driver) createStreams(ctx context.Context) (stream njs.Stream, err error) {
	for _, c := range []njs.StreamConfig{
		{Name: d.deadStream(), Subjects: []string{d.root + "dead.*"}},
		{Name: d.stream(), Subjects: []string{d.root + "topic.*", d.root + "back.*"}, Retention: njs.InterestPolicy},
	} {
		c.Storage, c.Replicas, c.Metadata = d.storage, d.replicas, map[string]string{formatField: format}
		c.Discard = njs.DiscardNew // at a limit, the default drops unacked messages
		if stream, err = d.js.Stream(ctx, c.Name); errors.Is(err, njs.ErrStreamNotFound) {
			stream, err = d.js.CreateStream(ctx, c)
		}
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", c.Name, err)
		}
		if have := stream.CachedInfo().Config.Metadata[formatField]; have != format {
			return nil, fmt.Errorf("stream %s has format %q, and this version reads only %s", c.Name, have, format)
		}
	}
	return stream, nil
}

func encode(subject string, m model.Message) *nats.Msg {
	header := nats.Header{idHeader: {url.QueryEscape(m.ID)}}
	if m.Key != "" {
		header[keyHeader] = []string{url.QueryEscape(m.Key)}
	}
	return &nats.Msg{Subject: subject, Header: header, Data: m.Payload}
}

// decode names a message by its sequence if another client published it.
func decode(header nats.Header, data []byte, seq uint64) model.Message {
	id, _ := url.QueryUnescape(header.Get(idHeader))
	key, _ := url.QueryUnescape(header.Get(keyHeader))
	if id == "" {
		id = fmt.Sprint("seq-", seq)
	}
	return model.Message{ID: id, Key: key, Payload: data}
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
				return cmp.Or(again, err)
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// explain rewords the client's error for having no connection.
func explain(err error) error {
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errors.New("the connection is lost, and is being made again")
	}
	return err
}

// eachDead visits the dead letters of a subscription until visit returns false.
func (d *driver) eachDead(ctx context.Context, name string, visit func(njs.Stream, uint64, model.Message) (bool, error)) error {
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
		m := decode(raw.Header, raw.Data, raw.Sequence)
		m.Topic = topicOf(consumer)
		if more, err = visit(stream, raw.Sequence, m); err != nil {
			return err
		}
		seq = raw.Sequence + 1
	}
	return nil
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	letters := window.Letters{Limit: limit}
	err := d.eachDead(ctx, name, func(_ njs.Stream, _ uint64, m model.Message) (bool, error) { return letters.Add(m), nil })
	return letters.List, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	sent := map[string]bool{}
	return d.eachDead(ctx, name, func(stream njs.Stream, seq uint64, m model.Message) (bool, error) {
		if !ids[m.ID] {
			return true, nil
		}
		if !sent[m.ID] {
			if err := d.send(ctx, encode(d.root+"back."+remote.Name(name), m)); err != nil {
				return false, err
			}
			sent[m.ID] = true
		}
		return true, stream.DeleteMsg(ctx, seq)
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
	return nil
}
