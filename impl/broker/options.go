package broker

import (
	"cmp"
	"math"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Limits on one message. Publish refuses more with [ErrTooLarge]. The limits on
// headers are those of [model.CheckHeaders].
const (
	// MaxPayload is the largest payload, in bytes.
	MaxPayload = 64 << 20
	// MaxName is the longest id, key, topic or subscription name, in bytes.
	MaxName = 4 << 10
)

// Options configure a [Broker]. The zero value of every field is its default,
// and so is a negative one unless the field says otherwise. None is stored: a
// directory may be reopened with others.
type Options struct {
	// Lease is how long a consumer may hold a message without extending it.
	// The default is 30 seconds.
	Lease time.Duration
	// MaxAttempts is the number of nacks and ended leases that moves a message
	// to the dead-letter queue. The default is 5, and the most is 65,535. If it
	// is negative, a message is retried for ever.
	MaxAttempts int
	// Backoff is the pause after a message's first nack. It doubles with each
	// failure. The default is 100 ms; a negative one means no pause.
	Backoff time.Duration
	// MaxBackoff ends the doubling. The default is one minute.
	MaxBackoff time.Duration

	// DedupWindow is how many of the latest messages, over all topics, the
	// broker remembers. To publish the topic and id of one of them stores
	// nothing. The default is 100,000; a negative one turns dedup off.
	DedupWindow int

	// MaxMessages limits the backlog of each subscription. A publish that would
	// pass it waits. The default is 1 million in memory and 16 million on disk.
	MaxMessages int
	// MaxBytes limits the same backlog by the size of its ids, keys, payloads
	// and headers. A header counts 5 bytes beside its name and value, and a
	// message with headers or a delay 12 more. The default is 1 GiB in memory
	// and no limit on disk.
	MaxBytes int64
	// MaxDeadLetters is how many dead letters, of at most MaxBytes together, a
	// subscription keeps beside its backlog. Further ones are kept too, but
	// count as backlog. The default is 1 million.
	MaxDeadLetters int
	// RefuseWhenFull makes a publish fail with [ErrFull] instead of waiting.
	RefuseWhenFull bool

	// SegmentSize is the size in bytes at which the log starts a new file, and
	// so the unit in which space comes back. The default is 16 MiB.
	SegmentSize int

	// Clock tells the time and waits. The default is [model.SystemClock].
	Clock model.Clock
	// Yield is called wherever another goroutine could cut in: see [model.Env].
	Yield func()
}

func positiveOr[T ~int | ~int64](v, fallback T) T { return cmp.Or(max(v, 0), fallback) }

func (o Options) withDefaults(onDisk bool) Options {
	const century = 100 * 365 * 24 * time.Hour // keeps sums of times from overflowing
	messages, bytes := 1_000_000, int64(1<<30)
	if onDisk {
		messages, bytes = 16_000_000, math.MaxInt64
	}
	o.Lease = min(positiveOr(o.Lease, 30*time.Second), century)
	o.MaxAttempts = min(cmp.Or(o.MaxAttempts, 5), math.MaxUint16)
	o.Backoff = min(max(cmp.Or(o.Backoff, 100*time.Millisecond), 0), century)
	o.MaxBackoff = min(positiveOr(o.MaxBackoff, max(time.Minute, o.Backoff)), century)
	o.DedupWindow = min(max(cmp.Or(o.DedupWindow, 100_000), 0), 1<<30)
	o.MaxMessages = min(positiveOr(o.MaxMessages, messages), 1<<30)
	o.MaxBytes = min(positiveOr(o.MaxBytes, bytes), 1<<61)
	o.MaxDeadLetters = min(positiveOr(o.MaxDeadLetters, 1_000_000), 1<<30)
	o.SegmentSize = min(positiveOr(o.SegmentSize, 16<<20), 1<<30)
	if o.Clock == nil {
		o.Clock = model.SystemClock{}
	}
	return o
}

// pause is the back-off after a message's nth failure.
func (o *Options) pause(n uint16) time.Duration {
	if shift := n - 1; o.Backoff <= o.MaxBackoff>>shift {
		return o.Backoff << shift
	}
	return o.MaxBackoff
}
