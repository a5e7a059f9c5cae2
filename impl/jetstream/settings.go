package jetstream

import (
	"context"
	"errors"
	"slices"

	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// A hazard is a setting under which the server would not keep the contract.
type hazard struct {
	present bool
	what    string
}

func refuseHazards(kind, name string, hazards []hazard) error {
	for _, h := range hazards {
		if h.present {
			return remote.Refuse("%s %s %s", kind, name, h.what)
		}
	}
	return nil
}

// checkStream compares a stream's settings with those that it would be made
// with. A limit at which the server turns new messages down loses nothing.
func checkStream(have, want njs.StreamConfig) error {
	limited := have.MaxMsgs > 0 || have.MaxBytes > 0
	return refuseHazards("stream", have.Name, []hazard{
		{have.MaxAge > 0, "has a max_age, which deletes unread messages"},
		{limited && have.Discard == njs.DiscardOld, `has max_msgs or max_bytes with "discard: old", which deletes unread messages`},
		{have.MaxMsgsPerSubject > 0 && !have.DiscardNewPerSubject, "has max_msgs_per_subject without discard_new_per_subject, which deletes unread messages"},
		{have.Retention != want.Retention && have.Retention != njs.LimitsPolicy, "has the retention " + have.Retention.String() + ", and needs " + want.Retention.String()},
		{have.AllowRollup, "has allow_rollup_hdrs, by which one message deletes the others"},
		{have.SubjectTransform != nil, "has a subject_transform, which takes messages away from their subscriptions"},
		{have.ConsumerLimits.InactiveThreshold > 0, "has an inactive_threshold, which deletes idle subscriptions with their messages"},
		{have.NoAck, "has no_ack, so that it confirms nothing"},
		{have.DenyDelete && want.Retention == njs.LimitsPolicy, "has deny_delete, so that a revived letter would stay dead too"},
		{!includes(have.Subjects, want.Subjects), "lacks one of the subjects that it was made with"},
	})
}

// survivesKill reports whether a stream writes a message before it confirms it.
func survivesKill(c njs.StreamConfig) bool {
	return c.Storage == njs.FileStorage && c.PersistMode != njs.AsyncPersistMode
}

func (d *driver) checkConsumer(have njs.ConsumerConfig) error {
	filters := append(slices.Clip(have.FilterSubjects), have.FilterSubject)
	filters = slices.DeleteFunc(filters, func(subject string) bool { return subject == "" })
	want := d.filters(topicOf(have), have.Durable)
	return refuseHazards("consumer", have.Durable, []hazard{
		{have.MaxDeliver > 0, "has a max_deliver, after which the server skips a message that nobody has acked"},
		{have.InactiveThreshold > 0, "has an inactive_threshold, which deletes it with its messages when it is idle"},
		{have.AckPolicy != njs.AckExplicitPolicy, "has the ack_policy " + have.AckPolicy.String() + ", which settles messages that nobody has acked"},
		{have.HeadersOnly, "has headers_only, which leaves the payloads out"},
		{have.MemoryStorage && d.survivesKill, "has mem_storage, so that a restart deletes it with its messages"},
		{have.PriorityPolicy != njs.PriorityPolicyPinned, "is not pinned to one client, so that keys would lose their order"},
		{!includes(filters, want) || !includes(want, filters), "has other filter_subjects than those of its topic"},
	})
}

func includes(have, want []string) bool {
	return !slices.ContainsFunc(want, func(s string) bool { return !slices.Contains(have, s) })
}

// checkStreams refuses settings that an operator has changed since Open.
func (d *driver) checkStreams(ctx context.Context) error {
	var errs []error
	for _, want := range d.streamConfigs() {
		stream, err := d.js.Stream(ctx, want.Name)
		if err == nil {
			err = checkStream(stream.CachedInfo().Config, want)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
