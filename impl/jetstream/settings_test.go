package jetstream_test

import (
	"strings"
	"time"

	njs "github.com/nats-io/nats.go/jetstream"

	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/model"
)

var unsafeStreams = map[string]func(*njs.StreamConfig){
	"max_age":              func(c *njs.StreamConfig) { c.MaxAge = time.Hour },
	"max_msgs or":          func(c *njs.StreamConfig) { c.MaxMsgs, c.Discard = 10, njs.DiscardOld },
	"max_bytes":            func(c *njs.StreamConfig) { c.MaxBytes, c.Discard = 1<<20, njs.DiscardOld },
	"max_msgs_per_subject": func(c *njs.StreamConfig) { c.MaxMsgsPerSubject = 10 },
	"retention":            func(c *njs.StreamConfig) { c.Retention = njs.WorkQueuePolicy },
	"allow_rollup_hdrs":    func(c *njs.StreamConfig) { c.AllowRollup = true },
	"inactive_threshold":   func(c *njs.StreamConfig) { c.ConsumerLimits.InactiveThreshold = time.Hour },
	"no_ack":               func(c *njs.StreamConfig) { c.NoAck = true },
	"subjects":             func(c *njs.StreamConfig) { c.Subjects = []string{c.Name} },
	"subject_transform": func(c *njs.StreamConfig) {
		c.SubjectTransform = &njs.SubjectTransformConfig{Source: c.Subjects[0], Destination: "elsewhere.{{wildcard(1)}}"}
	},
}

var unsafeConsumers = map[string]func(*njs.ConsumerConfig){
	"max_deliver":        func(c *njs.ConsumerConfig) { c.MaxDeliver = 5 },
	"inactive_threshold": func(c *njs.ConsumerConfig) { c.InactiveThreshold = time.Hour },
	"ack_policy":         func(c *njs.ConsumerConfig) { c.AckPolicy = njs.AckAllPolicy },
	"headers_only":       func(c *njs.ConsumerConfig) { c.HeadersOnly = true },
	"mem_storage":        func(c *njs.ConsumerConfig) { c.MemoryStorage = true },
	"filter_subjects":    func(c *njs.ConsumerConfig) { c.FilterSubjects = c.FilterSubjects[:1] },
	"pinned": func(c *njs.ConsumerConfig) {
		c.PriorityPolicy, c.PriorityGroups, c.PinnedTTL = njs.PriorityPolicyNone, nil, 0
	},
}

// remake replaces one of the prefix's streams, since some settings cannot be updated.
func (r *rig) remake(suffix string, change func(*njs.StreamConfig)) {
	r.OK(r.open().Close())
	c := r.Must(r.js.Stream(r.Ctx, r.stream()+suffix)).CachedInfo().Config
	r.OK(r.js.DeleteStream(r.Ctx, c.Name))
	change(&c)
	r.Must(r.js.CreateStream(r.Ctx, c))
}

func unsafeStream(r *rig, suffix, cause string, change func(*njs.StreamConfig)) {
	r.remake(suffix, change)
	_, err := r.tryOpen()
	r.Refused(err, cause)
}

func unsafeConsumer(r *rig, cause string, change func(*njs.ConsumerConfig)) {
	r.OK(r.Subscribe(r.open()).Close())
	c := r.Must(r.js.Consumer(r.Ctx, r.stream(), "s")).CachedInfo().Config
	r.OK(r.js.DeleteConsumer(r.Ctx, r.stream(), "s"))
	change(&c)
	r.Must(r.js.CreateConsumer(r.Ctx, r.stream(), c))
	_, err := r.open().Subscribe(r.Ctx, "t", "s")
	r.Refused(err, cause)
}

func harmlessLimit(r *rig) {
	r.remake("", func(c *njs.StreamConfig) { c.MaxMsgs, c.MaxMsgSize = 2, 20<<10 })
	b := r.open()
	c, msgs := r.Subscribe(b), adaptertest.Numbered(3)
	r.Refused(b.Publish(r.Ctx, model.Message{ID: "large", Topic: "t", Payload: make([]byte, 20<<10)}), "limit is 4096")
	r.OK(b.Publish(r.Ctx, msgs[:2]...))
	if err := b.Publish(r.Ctx, msgs[2]); err == nil || !strings.Contains(err.Error(), "maximum messages") {
		r.Errorf("a publish to a full stream returned %v", err)
	}
	r.Expect(c, "0")
}

func changedStream(r *rig) {
	b, m := r.open(), adaptertest.Numbered(1)[0]
	r.OK(b.Publish(r.Ctx, m))
	c := r.Must(r.js.Stream(r.Ctx, r.stream())).CachedInfo().Config
	c.MaxAge = time.Hour
	r.Must(r.js.UpdateStream(r.Ctx, c))
	r.Until("a publish fails", func() bool { return b.Publish(r.Ctx, m) != nil })
	r.Refused(b.Publish(r.Ctx, m), "max_age")
}

func lessDurable(r *rig) {
	for suffix, change := range map[string]func(*njs.StreamConfig){
		"":      func(c *njs.StreamConfig) { c.PersistMode = njs.AsyncPersistMode },
		"_dead": func(c *njs.StreamConfig) { c.Storage = njs.MemoryStorage },
	} {
		r.remake(suffix, change)
		b := r.open()
		if b.Guarantees().Has(model.SurvivesKill) {
			r.Errorf("stream %s is said to survive a kill", r.stream()+suffix)
		}
		r.OK(b.Drop(r.Ctx))
	}
}
