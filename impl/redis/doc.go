// Package redis is a broker on Redis Streams, for Redis 6.2 and later. Call [Open].
//
// Each subscription is a stream. Redis's consumer groups are not used: they
// know no keys, and XACK accepts an ack from anyone. Scripts keep the leases
// and each key's queue beside the stream, so that consumers in any number of
// processes compete for messages and every guarantee still holds.
//
// A message is an entry with the fields key, id and payload, and one more for
// each header. Other clients may add entries with any fields.
//
// Redis confirms from memory unless it runs with "appendonly yes" and
// "appendfsync always". Open reads those settings and looks for replicas, and
// the broker declares only what they support.
package redis
