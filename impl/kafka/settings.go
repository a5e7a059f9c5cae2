package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// A topic may have been made by anyone, inherits what it does not set from its
// server, and can be changed at any time. So its settings are read, not assumed.

const (
	cleanupPolicy   = "cleanup.policy"
	flushMessages   = "flush.messages"
	maxMessageBytes = "max.message.bytes"
	retentionBytes  = "retention.bytes"
	retentionMillis = "retention.ms"
	uncleanElection = "unclean.leader.election.enable"

	// recheckAfter is how long publishers go by what was last read of a topic.
	recheckAfter = 10 * time.Second
	// maxLimit keeps a batch within the usual socket.request.max.bytes.
	maxLimit = 96 << 20
)

type settings map[string]kadm.Config

func settingsOf(r kadm.ResourceConfig) settings {
	s := settings{}
	for _, c := range r.Configs {
		s[c.Key] = c
	}
	return s
}

func (s settings) text(name string) string {
	c := s[name]
	return c.MaybeValue()
}

// bound returns a setting that is a limit, and whether it limits anything.
// Besides -1, a huge number is a usual way to say that it does not.
func (s settings) bound(name string) (n int64, limits bool) {
	n, err := strconv.ParseInt(s.text(name), 10, 64)
	return n, err == nil && n >= 0 && n < 1<<60
}

func (s settings) inherited(name string) bool {
	c, ok := s[name]
	return ok && c.Source != kmsg.ConfigSourceDynamicTopicConfig
}

// A topicState is what was last read of a topic. It is never changed.
type topicState struct {
	settings
	id           string
	partitions   int
	limit        int // the size of the largest batch
	recompresses bool
	// unfit says how the topic could lose a confirmed message.
	unfit  error
	readAt time.Time
}

// usable reports whether t, which may be nil, is recent and fit.
func (t *topicState) usable() bool {
	return t != nil && t.unfit == nil && time.Since(t.readAt) < recheckAfter
}

func (d *driver) state(topic string) *topicState {
	t, _ := d.known.Load(topic)
	state, _ := t.(*topicState)
	return state
}

func (d *driver) batchLimit(topic string) int32 {
	if t := d.state(topic); t != nil {
		return int32(max(t.limit, 512)) // the client takes no less
	}
	return maxBatch
}

// forget makes the next use of topic start afresh.
func (d *driver) forget(topic string) {
	d.known.Delete(topic)
	d.retireProducer()
}

// ensure returns a topic that keeps what the broker declares. It creates one that
// is missing, and mends one that only inherits a bad setting from its server.
func (d *driver) ensure(ctx context.Context, topic string, partitions int32, policy string) (*topicState, error) {
	before := d.state(topic)
	if before.usable() {
		return before, nil
	}
	t, err := d.inspectIfPresent(ctx, topic)
	if t == nil && err == nil {
		if err = d.create(ctx, topic, partitions, policy); err == nil {
			t, err = retry(ctx, func() (*topicState, error) { return d.inspect(ctx, topic) })
		}
	}
	if err != nil {
		return nil, err
	}
	if before == nil && t.unfit == nil && policy == "delete" && t.inherited(retentionBytes) && d.topicConfig[retentionBytes] == "-1" {
		// The server's limit could be set while no process is there to notice.
		_, _ = d.alter(ctx, topic, map[string]string{retentionBytes: "-1"})
	}
	if mends := d.mends(topic, t); len(mends) > 0 {
		mended, err := d.alter(ctx, topic, mends)
		if err != nil {
			return nil, fmt.Errorf("%w; the adapter could not: %w", t.unfit, err)
		}
		t = mended
	}
	return t, t.unfit
}

// inspectIfPresent returns nil if there is no such topic.
func (d *driver) inspectIfPresent(ctx context.Context, topic string) (*topicState, error) {
	return retry(ctx, func() (*topicState, error) {
		t, err := d.inspect(ctx, topic)
		if !gone(err) {
			return t, err
		}
		if d.state(topic) != nil {
			d.forget(topic)
		}
		return nil, nil
	})
}

// inspect reads a topic's state, and remembers it.
func (d *driver) inspect(ctx context.Context, topic string) (*topicState, error) {
	details, err := d.admin.ListTopics(ctx, topic)
	if err = cmp.Or(err, details[topic].Err); err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	described, err := d.admin.DescribeTopicConfigs(ctx, topic)
	config, missing := described.On(topic, nil)
	if err = cmp.Or(err, missing, config.Err); errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, remote.Refuse("topic %s: reading its settings takes the right DescribeConfigs: %w", topic, err)
	} else if err != nil {
		return nil, fmt.Errorf("topic %s: read its settings: %w", topic, err)
	}

	t := &topicState{
		settings: settingsOf(config), id: details[topic].ID.String(), partitions: len(details[topic].Partitions), limit: maxLimit, readAt: time.Now(),
	}
	for _, name := range []string{maxMessageBytes, "segment.bytes"} {
		if n, limits := t.bound(name); limits {
			t.limit = int(min(n, int64(t.limit)))
		}
	}
	if codec := t.text("compression.type"); codec != "" && codec != "producer" && codec != "uncompressed" {
		t.recompresses, t.limit = true, t.limit-t.limit/100 // what does not compress grows a little
	}
	if faults := d.faults(topic, t.settings); len(faults) > 0 {
		needsOperator := slices.IndexFunc(faults, func(f fault) bool { return !t.mendable(f) })
		t.unfit = d.explain(topic, t.settings, faults[max(needsOperator, 0)])
	}
	if old, ok := d.known.Swap(topic, t); ok && (old.(*topicState).limit != t.limit || old.(*topicState).id != t.id) {
		d.retireProducer()
	}
	return t, nil
}

func (d *driver) isLedger(topic string) bool { return strings.HasPrefix(topic, d.root+"sub.") }

// A fault is a setting under which a topic can lose a confirmed message.
type fault struct{ name, safe, harm string }

// faults leaves out the risks that the user has chosen in Config.TopicConfig.
func (d *driver) faults(topic string, s settings) (faults []fault) {
	ledger, policy := d.isLedger(topic), s.text(cleanupPolicy)
	if !ledger && strings.Contains(policy, "compact") {
		faults = append(faults, fault{cleanupPolicy, "delete", "keeps only the last message of each key"})
	}
	for _, name := range []string{retentionMillis, retentionBytes} {
		if _, limits := s.bound(name); limits && strings.Contains(policy, "delete") && (ledger || d.topicConfig[name] == "-1") {
			faults = append(faults, fault{name, "-1", "deletes messages whether or not they were read"})
		}
	}
	if d.guarantees.Has(model.SurvivesPowerLoss) && s.text(flushMessages) != "1" {
		faults = append(faults, fault{flushMessages, "1", "confirms messages before they are on disk"})
	}
	if asked, chosen := d.topicConfig[uncleanElection]; (!chosen || asked == "false") && s.text(uncleanElection) == "true" {
		faults = append(faults, fault{uncleanElection, "false", "lets a replica lead that lacks confirmed messages"})
	}
	return faults
}

func (d *driver) explain(topic string, s settings, f fault) error {
	remedy := fmt.Sprintf("set %s=%s on the topic", f.name, f.safe)
	if f.name != cleanupPolicy && !d.isLedger(topic) {
		remedy += ", or accept the risk by naming its value in Config.TopicConfig"
	}
	return remote.Refuse("topic %s has %s=%s, which %s: %s", topic, f.name, s.text(f.name), f.harm, remedy)
}

// mendable reports whether f is one that the adapter's own topics can have, since
// it leaves, or once left, that setting to the server. Whatever was set on the
// topic itself is someone's choice, and stays.
func (s settings) mendable(f fault) bool {
	return s.inherited(f.name) && (f.name == retentionBytes || f.name == uncleanElection)
}

// mends returns the changes that make t fit, if all its faults are mendable.
func (d *driver) mends(topic string, t *topicState) map[string]string {
	mends := map[string]string{}
	for _, f := range d.faults(topic, t.settings) {
		if !t.mendable(f) {
			return nil
		}
		mends[f.name] = f.safe
	}
	return mends
}

// alter changes settings of a topic, and returns its state once that shows them.
func (d *driver) alter(ctx context.Context, topic string, changes map[string]string) (*topicState, error) {
	var alterations []kadm.AlterConfig
	for name, value := range changes {
		alterations = append(alterations, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: &value})
	}
	return retry(ctx, func() (*topicState, error) {
		altered, err := d.admin.AlterTopicConfigs(ctx, alterations, topic)
		reply, missing := altered.On(topic, nil)
		if err = cmp.Or(err, missing, reply.Err); err != nil {
			return nil, fmt.Errorf("topic %s: change its settings: %w", topic, err)
		}
		t, err := d.inspect(ctx, topic)
		for name, value := range changes {
			if err == nil && t.text(name) != value {
				err = fmt.Errorf("topic %s does not show its new %s yet", topic, name)
			}
		}
		return t, err
	})
}

// allFlush reports whether the topics that exist under the prefix sync every
// write. It passes over those that it cannot read, since no use of them succeeds.
func (d *driver) allFlush(ctx context.Context, existing kadm.TopicDetails) (bool, error) {
	var names []string
	for name := range existing {
		if strings.HasPrefix(name, d.root) {
			names = append(names, name)
		}
	}
	described, err := retry(ctx, func() (kadm.ResourceConfigs, error) { return d.admin.DescribeTopicConfigs(ctx, names...) })
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return true, nil
	}
	for _, config := range described {
		if config.Err == nil && settingsOf(config).text(flushMessages) != "1" {
			return false, nil
		}
	}
	return true, err
}
