package broker

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ackward-dev/ackward/model"
)

// A topic is the queue of messages that some subscription has yet to look at.
// All its subscriptions share it, each with a cursor of its own, so a backlog
// costs the same however many they are.
//
// Publishers write under Broker.mu and then raise visible. Subscriptions read
// below visible under their own locks, so the two sides run in parallel.
type topic struct {
	*topicName
	subs atomic.Pointer[roster]

	_ cacheLine

	// Guarded by Broker.mu.
	tail    *chunk
	stored  amount           // ever
	allowed amount           // how far stored may rise before the backlogs are measured again
	asked   amount           // by the publish that holds the lock
	blocked waitList[amount] // publishers that wait for room

	_ cacheLine

	visible atomic.Int64 // the number of messages that may be delivered
	hungry  atomic.Bool  // some subscription is
}

// A cacheLine keeps what publishers write for every message apart from what
// consumers read for every message.
type cacheLine [64]byte

// An amount of messages.
type amount struct{ n, bytes int64 }

var unlimited = amount{1 << 62, 1 << 62}

func (a amount) plus(b amount) amount  { return amount{a.n + b.n, a.bytes + b.bytes} }
func (a amount) minus(b amount) amount { return amount{a.n - b.n, a.bytes - b.bytes} }
func (a amount) least(b amount) amount { return amount{min(a.n, b.n), min(a.bytes, b.bytes)} }
func (a amount) within(b amount) bool  { return a.n <= b.n && a.bytes <= b.bytes }

// A body is a message that is kept in memory. Its payload is a slice taken
// apart, which saves the word that the annex takes.
type body struct {
	id, key           string
	payload           *byte
	payloadSize, size uint32
	annex             *annex // may be nil
}

func (b *body) get(m *model.Message, topic string) {
	var headers map[string]string
	if b.annex != nil {
		headers = b.annex.headers
	}
	m.ID, m.Topic, m.Key, m.Payload, m.Headers = b.id, topic, b.key, unsafe.Slice(b.payload, b.payloadSize), headers
}

// A ref stands for a message. In memory, pos is its number in the topic. On
// disk, pos is the log position of its record, whose checksum is sum.
type ref struct {
	pos  int64
	size uint32 // of id, key, payload and annex, so never 0
	sum  uint32
}

// An entry is a message that is kept on disk.
type entry struct {
	ref
	key uint64 // a hash, 0, or the instant at which a delayed message is due
}

// hashed is set in every hash of a key, and in no instant.
const hashed = 1 << 63

// hashKey returns 0 for no key. Keys are compared by hash alone: should two
// ever collide, they wait for each other and both keep their order.
func hashKey(key string) uint64 {
	if key == "" {
		return 0
	}
	return maphash.Comparable(seed, key) | hashed
}

func hashKeyBytes(key []byte) uint64 { return hashKey(unsafe.String(unsafe.SliceData(key), len(key))) }

const (
	minChunkBits = 3
	maxChunkBits = 10
	// chunkBytes ends a chunk of large messages early, because a chunk keeps
	// its payloads alive until every cursor has left it.
	chunkBytes   = 256 << 10
	largePayload = 4 << 10
)

// A chunk is a run of a topic's messages, as bodies or as entries. The topic
// points to the last one only, so the others go with the last cursor.
type chunk struct {
	first   amount       // topic.stored when it began
	end     atomic.Int64 // the number of the first message that it cannot hold
	next    *chunk
	cursors atomic.Int32 // that have yet to leave it
	bodies  []body
	entries []entry
	pool    *sync.Pool // nil for the empty chunk that a topic starts with
}

func newTopic(name *topicName) *topic { return &topic{topicName: name} }

// A roster is the subscriptions of a topic at one time. It never changes.
type roster struct {
	all []*subscription
	few [3]*subscription // room for all, while it is short
}

func (t *topic) subscriptions() []*subscription {
	if r := t.subs.Load(); r != nil {
		return r.all
	}
	return nil
}

// attach makes s owed every message from now on.
func (t *topic) attach(s *subscription) {
	if t.tail == nil {
		t.tail = new(chunk)
	}
	t.tail.cursors.Add(1)
	s.chunk, s.cursor = t.tail, t.stored.n
	s.cleared = s.cleared.plus(t.stored)
	next := &roster{all: t.subscriptions()}
	if next.all == nil {
		next.all = next.few[:0]
	}
	next.all = append(next.all, s)
	t.subs.Store(next)
	t.allowed = amount{}
}

func (t *topic) detach(s *subscription) {
	t.subs.Store(&roster{all: slices.DeleteFunc(slices.Clone(t.subscriptions()), func(x *subscription) bool { return x == s })})
}

func (t *topic) addBody(m *model.Message, due dueTime) {
	c := t.tail
	if t.stored.n == c.end.Load() || t.stored.bytes-c.first.bytes >= chunkBytes {
		c = t.extend(false)
	}
	b := &c.bodies[t.stored.n-c.first.n]
	b.id, b.key, b.payload = m.ID, m.Key, unsafe.SliceData(m.Payload)
	if b.payloadSize, b.size = uint32(len(m.Payload)), uint32(plainSize(m)); hasAnnex(m, due) {
		b.annex, b.size = &annex{m.Headers, due.at}, b.size+uint32(annexSize(m.Headers))
	}
	t.stored = t.stored.plus(amount{1, int64(b.size)})
}

func (t *topic) addEntry(e entry) {
	c := t.tail
	if t.stored.n == c.end.Load() {
		c = t.extend(true)
	}
	c.entries[t.stored.n-c.first.n] = e
	t.stored = t.stored.plus(amount{1, int64(e.size)})
}

// Chunks that every cursor has left, by the bit length of their size.
var spareBodies, spareEntries [maxChunkBits + 1]sync.Pool

// extend starts a chunk about twice as long as the last one became.
func (t *topic) extend(onDisk bool) *chunk {
	old := t.tail
	sizeBits := min(max(bits.Len64(uint64(t.stored.n-old.first.n)), minChunkBits), maxChunkBits)
	pool := &spareBodies[sizeBits]
	if onDisk {
		pool = &spareEntries[sizeBits]
	}
	c, _ := pool.Get().(*chunk)
	if c == nil {
		if c = (&chunk{pool: pool}); onDisk {
			c.entries = make([]entry, 1<<sizeBits)
		} else {
			c.bodies = make([]body, 1<<sizeBits)
		}
	}
	c.first = t.stored
	c.end.Store(t.stored.n + 1<<sizeBits)
	c.cursors.Store(int32(len(t.subscriptions())))
	old.next, t.tail = c, c
	old.end.Store(t.stored.n)
	return c
}

// leave moves a cursor from c to the next chunk.
func (c *chunk) leave() *chunk {
	next := c.next
	if c.cursors.Add(-1) == 0 && c.pool != nil {
		clear(c.bodies)
		c.next = nil
		c.pool.Put(c)
	}
	return next
}

// nudge wakes the consumers that wait for new messages. It follows every rise
// of visible, with no lock held.
func (t *topic) nudge() {
	if !t.hungry.Load() {
		return
	}
	t.hungry.Store(false)
	for _, s := range t.subscriptions() {
		if s.hungry.Swap(false) {
			s.mu.Lock()
			s.unlock()
		}
	}
}
