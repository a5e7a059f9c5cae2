package kafka

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/impl/internal/window"
	"github.com/ackward-dev/ackward/model"
)

// A subscription's ledger is a compacted topic of one partition. Its keys are:
//
//	birth/<random>  a birth; the first counts, which settles a race to subscribe
//	dead/<random>   a dead letter, or the tombstone of one that was sent back
//	mark            written by a reader, to know when it has seen everything
const (
	birthKey = "birth/"
	deadKey  = "dead/"
	markKey  = "mark"
	format   = 1
)

// A birth says what a subscription is owed. Committed offsets cannot: a second
// subscriber could overwrite them with later ones, and they expire.
type birth struct {
	Format  int             `json:"format"`
	Topic   []byte          `json:"topic"`
	Offsets map[int32]int64 `json:"offsets"`
}

// A ledger is what a reader found.
type ledger struct {
	birth *birth
	dead  []*kgo.Record
}

// read appends last to a ledger and reads up to it, or only up to the birth.
func (d *driver) read(ctx context.Context, last *kgo.Record, birthOnly bool) (l ledger, err error) {
	if err := d.produce(ctx, last); err != nil {
		return l, err
	}
	reader, err := d.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{last.Topic: {0: kgo.NewOffset().AtStart()}}),
		kgo.DisableFetchSessions())
	if err != nil {
		return l, err
	}
	defer reader.Close()
	revived := map[string]bool{}
	for offset := int64(-1); offset < last.Offset && (l.birth == nil || !birthOnly); {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil && !kerr.IsRetriable(err) {
			return l, err
		}
		for r := range fetches.RecordsAll() {
			switch key := string(r.Key); {
			case strings.HasPrefix(key, birthKey) && l.birth == nil:
				if err := json.Unmarshal(r.Value, &l.birth); err != nil || l.birth == nil || l.birth.Format != format {
					return l, fmt.Errorf("topic %s is not in format %d, the only one that this version reads", r.Topic, format)
				}
			case strings.HasPrefix(key, deadKey) && r.Value == nil:
				revived[key] = true
			case strings.HasPrefix(key, deadKey):
				l.dead = append(l.dead, r)
			}
			offset = r.Offset
		}
	}
	l.dead = slices.DeleteFunc(l.dead, func(r *kgo.Record) bool { return revived[string(r.Key)] })
	return l, nil
}

// consult reads the ledger of a subscription that should exist.
func (d *driver) consult(ctx context.Context, name string, birthOnly bool) (ledger, error) {
	topic := d.subName(name)
	if _, ok := d.created.Load(topic); !ok {
		topics, err := retry(ctx, func() (kadm.TopicDetails, error) { return d.admin.ListTopics(ctx, topic) })
		if err != nil {
			return ledger{}, err
		}
		if gone(topics[topic].Err) {
			return ledger{}, remote.ErrNoSubscription
		}
	}
	l, err := d.read(ctx, &kgo.Record{Topic: topic, Key: []byte(markKey), Value: []byte{}}, birthOnly)
	// A server lists a topic for a while after its deletion.
	if gone(err) || err == nil && l.birth == nil {
		err = remote.ErrNoSubscription
	}
	return l, err
}

// register returns the birth of a subscription, recording one if there is none.
func (d *driver) register(ctx context.Context, topic, name string) (*birth, error) {
	l, err := d.consult(ctx, name, true)
	if !errors.Is(err, remote.ErrNoSubscription) {
		return l.birth, err
	}
	if err := errors.Join(d.create(ctx, d.topicName(topic), d.partitions, "delete"), d.create(ctx, d.subName(name), 1, "compact")); err != nil {
		return nil, err
	}
	ends, err := d.ends(ctx, d.topicName(topic))
	if err != nil {
		return nil, err
	}
	value, err := json.Marshal(birth{Format: format, Topic: []byte(topic), Offsets: ends})
	if err != nil {
		return nil, err
	}
	l, err = d.read(ctx, &kgo.Record{Topic: d.subName(name), Key: []byte(birthKey + rand.Text()), Value: value}, true)
	return l.birth, err
}

func (d *driver) bury(ctx context.Context, name string, entries []window.Entry) error {
	var msgs []model.Message
	for _, e := range entries {
		msgs = append(msgs, e.Message)
	}
	records := encode(d.subName(name), msgs)
	for _, r := range records {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: keyHeader, Value: r.Key})
		r.Key = []byte(deadKey + rand.Text())
	}
	return d.produce(ctx, records...)
}

func (l ledger) letter(r *kgo.Record) model.Message {
	return model.Message{ID: header(r, idHeader), Topic: string(l.birth.Topic), Key: header(r, keyHeader), Payload: r.Value}
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) ([]model.Message, error) {
	l, err := d.consult(ctx, name, false)
	if err != nil {
		return nil, err
	}
	letters := window.Letters{Limit: limit}
	for _, r := range l.dead {
		letters.Add(l.letter(r))
	}
	return letters.List, nil
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	l, err := d.consult(ctx, name, false)
	if err != nil {
		return err
	}
	letters := window.Letters{Limit: len(ids)}
	var tombstones []*kgo.Record
	for _, r := range l.dead {
		if m := l.letter(r); ids[m.ID] {
			letters.Add(m)
			tombstones = append(tombstones, &kgo.Record{Topic: r.Topic, Key: r.Key})
		}
	}
	only := kgo.RecordHeader{Key: forHeader, Value: []byte(d.subName(name))}
	if err := d.produce(ctx, encode(d.topicName(string(l.birth.Topic)), letters.List, only)...); err != nil {
		return err
	}
	return d.produce(ctx, tombstones...)
}
