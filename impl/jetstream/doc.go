// Package jetstream is a broker on NATS JetStream, for nats-server 2.14 and
// later. Call [Open].
//
// Each prefix is a stream with interest retention, and each subscription a
// durable pull consumer that the server pins to one process at a time. That
// process's consumers compete for keys; other processes stand by. Whoever
// takes over resets the consumer to its oldest unacked message, because
// JetStream would otherwise send newer messages of a key first.
//
// Messages carry a Nats-Msg-Id, so a retry is normally stored once. The broker
// does not declare [model.Dedup], since a restarted server forgets the ids of
// messages that have been acked.
//
// It refuses a stream or consumer whose settings would delete unread messages.
// It cannot publish for later.
package jetstream
