// Package kafka is a broker on Apache Kafka. Call [Open].
//
// Each topic is a Kafka topic named ackward.<prefix>.topic.<name>, and each
// subscription a consumer group. Kafka shares the partitions among processes,
// and within a process the consumers compete for keys, so many keys of one
// partition are in flight at once. Only the unbroken run of acked offsets is
// committed: after a crash, later messages that were acked come again.
//
// By default new topics sync every write and keep messages for ever, because
// Kafka's retention deletes a message whether or not it was read. A topic that
// could lose one is refused, whoever made it: see [Config.TopicConfig]. If the
// server loses messages all the same, Receive says so with [ErrLost].
//
// A message's headers are its record's, so other clients can share a topic.
package kafka
