// Package redis is a broker on Redis Streams, for Redis 6.2 and later. Call [Open].
//
// Each subscription is a stream. Redis's consumer groups are not used: they
// know no keys, and XACK accepts an ack from anyone. Scripts keep the leases
// and each key's queue beside the stream, so that consumers in any number of
// processes compete for messages and every guarantee still holds.
//
// Redis confirms from memory unless it runs with "appendonly yes" and
// "appendfsync always". Open reads those settings, and the broker declares
// only what they support.
package redis
