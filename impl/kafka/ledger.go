package kafka

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// A subscription's ledger is a compacted topic of one partition. Its keys are:
//
//	birth/<random>      a birth; the first counts, which settles a race to subscribe
//	offset/<partition>  a checkpoint
//	dead/<random>       a dead letter, or the tombstone of one that was sent back
//	mark                written by a reader, to know when it has seen everything
const (
	birthKey      = "birth/"
	checkpointKey = "offset/"
	deadKey       = "dead/"
	markKey       = "mark"
	format        = 1
)

// A birth says what a subscription is owed. Committed offsets cannot: a second
// subscriber could overwrite them with later ones, and they expire.
type birth struct {
	Format  int             `json:"format"`
	Topic   []byte          `json:"topic"`
	Offsets map[int32]int64 `json:"offsets"`
	// TopicID tells the topic from a later one of its name. If the first birth
	// lacks it, as those of earlier versions do, a later one supplies it.
	TopicID string `json:"topic_id"`

	adopted bool // the first birth had no TopicID
	at      time.Time
}

// idPrefix makes the ids of other producers' records differ between topics. An
// adopted subscription may have delivered some without, and an inbox knows them so.
func (b *birth) idPrefix(topicID string) string {
	if b.adopted && topicID == b.TopicID {
		return ""
	}
	return strings.TrimRight(topicID, "=") + ":"
}

// A checkpoint is a copy of a committed offset. Kafka deletes the offsets of a
// group that has had no member for a week.
type checkpoint struct {
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
	Epoch   int32  `json:"epoch"`
}

// A ledger is what a reader found.
type ledger struct {
	birth       *birth
	checkpoints map[int32]checkpoint
	dead        []*kgo.Record
}

// A depth is how much of a ledger to read.
type depth int

const (
	birthOnly depth = iota
	withCheckpoints
	withLetters
)

// read appends last to a ledger and reads up to it, or only up to the birth.
func (d *driver) read(ctx context.Context, last *kgo.Record, want depth) (l ledger, err error) {
	if err := d.produce(ctx, last); err != nil {
		return l, err
	}
	reader, err := d.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{last.Topic: {0: kgo.NewOffset().AtStart()}}),
		kgo.DisableFetchSessions())
	if err != nil {
		return l, err
	}
	defer reader.Close()
	l.checkpoints = map[int32]checkpoint{}
	revived := map[string]bool{}
	for offset := int64(-1); offset < last.Offset && (want > birthOnly || l.birth == nil || l.birth.TopicID == ""); {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil && !kerr.IsRetriable(err) {
			return l, err
		}
		for r := range fetches.RecordsAll() {
			switch key := string(r.Key); {
			case !strings.HasPrefix(key, deadKey):
				if !l.note(r) {
					return l, fmt.Errorf("topic %s is not in format %d, the only one that this version reads", r.Topic, format)
				}
			case r.Value == nil:
				revived[key] = true
			case want == withLetters:
				l.dead = append(l.dead, r)
			}
			offset = r.Offset
		}
	}
	l.dead = slices.DeleteFunc(l.dead, func(r *kgo.Record) bool { return revived[string(r.Key)] })
	return l, nil
}

// note takes in a record that is no dead letter, and reports whether it could.
func (l *ledger) note(r *kgo.Record) bool {
	if partition, ok := strings.CutPrefix(string(r.Key), checkpointKey); ok {
		var c checkpoint
		p, err := strconv.ParseInt(partition, 10, 32)
		if err != nil || json.Unmarshal(r.Value, &c) != nil {
			return false
		}
		l.checkpoints[int32(p)] = c
	}
	if !bytes.HasPrefix(r.Key, []byte(birthKey)) || l.birth != nil && l.birth.TopicID != "" {
		return true
	}
	b := &birth{at: r.Timestamp}
	switch {
	case json.Unmarshal(r.Value, b) != nil || b.Format != format:
		return false
	case l.birth == nil:
		l.birth, b.adopted = b, b.TopicID == ""
	case bytes.Equal(b.Topic, l.birth.Topic):
		l.birth.TopicID = b.TopicID
	}
	return true
}

// consult reads the ledger of a subscription that should exist.
func (d *driver) consult(ctx context.Context, name string, want depth) (ledger, error) {
	topic := d.subName(name)
	if d.state(topic) == nil {
		switch t, err := d.inspectIfPresent(ctx, topic); {
		case err != nil:
			return ledger{}, err
		case t == nil:
			return ledger{}, remote.ErrNoSubscription
		case t.partitions != 1: // the reader would wait for its mark for ever
			d.known.Delete(topic)
			return ledger{}, remote.Refuse("topic %s has %d partitions, and a subscription's ledger must have one", topic, t.partitions)
		}
	}
	l, err := d.read(ctx, &kgo.Record{Topic: topic, Key: []byte(markKey), Value: []byte{}}, want)
	// A server lists a topic for a while after its deletion.
	if gone(err) || err == nil && l.birth == nil {
		err = remote.ErrNoSubscription
	}
	return l, err
}

// register returns the birth of a subscription, recording one if there is none.
func (d *driver) register(ctx context.Context, topic, name string) (*birth, error) {
	l, err := d.consult(ctx, name, birthOnly)
	switch {
	case errors.Is(err, remote.ErrNoSubscription):
		l.birth, err = nil, nil
	case err == nil:
		err = remote.SameTopic(string(l.birth.Topic), topic)
	}
	if err != nil {
		return nil, err
	}
	began := time.Now()
	var t *topicState
	var both errgroup.Group
	both.Go(func() (err error) {
		t, err = d.ensure(ctx, d.topicName(topic), d.partitions, "delete")
		return err
	})
	both.Go(func() error {
		_, err := d.ensure(ctx, d.subName(name), 1, "compact")
		return err
	})
	if err := both.Wait(); err != nil || l.birth != nil && l.birth.TopicID != "" {
		return l.birth, err
	}

	// What a transaction commits from now on is owed, though it may be stored already.
	ends, err := d.stableEnds(ctx, d.topicName(topic))
	if err != nil {
		return nil, err
	}
	if t.readAt.Before(began) { // it may have been made again since
		if t, err = retry(ctx, func() (*topicState, error) { return d.inspect(ctx, d.topicName(topic)) }); err != nil {
			return nil, err
		}
	}
	value, err := json.Marshal(birth{Format: format, Topic: []byte(topic), Offsets: ends, TopicID: t.id})
	if err != nil {
		return nil, err
	}
	if l, err = d.read(ctx, &kgo.Record{Topic: d.subName(name), Key: []byte(birthKey + rand.Text()), Value: value}, birthOnly); err != nil {
		return nil, err
	}
	if l.birth == nil {
		return nil, fmt.Errorf("topic %s was deleted meanwhile", d.subName(name))
	}
	return l.birth, remote.SameTopic(string(l.birth.Topic), topic)
}

// save writes checkpoints, by partition.
func (d *driver) save(ctx context.Context, name string, checkpoints map[int32]checkpoint) error {
	if _, err := d.ledgerState(ctx, name); err != nil {
		return err
	}
	var records []*kgo.Record
	for p, c := range checkpoints {
		value, err := json.Marshal(c)
		if err != nil {
			return err
		}
		records = append(records, &kgo.Record{Topic: d.subName(name), Key: fmt.Append(nil, checkpointKey, p), Value: value})
	}
	return d.produce(ctx, records...)
}

// ledgerState is for a writer to the ledger, which must not make a deleted one again.
func (d *driver) ledgerState(ctx context.Context, name string) (t *topicState, err error) {
	if t = d.state(d.subName(name)); !t.usable() {
		t, err = d.inspectIfPresent(ctx, d.subName(name))
	}
	if t == nil && err == nil {
		err = remote.ErrNoSubscription
	}
	return t, err
}
