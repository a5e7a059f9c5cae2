// Package rabbitmq is a broker on RabbitMQ 3.10 and later. Call [Open].
//
// Each prefix is a direct exchange, and each subscription a quorum queue with
// a single active consumer, so that the server feeds one process at a time.
// That process's consumers compete for keys; other processes stand by. With
// [Config.Unordered], all processes work at once and keys have no order.
//
// A publish returns once the server has confirmed it. A message that keeps
// failing is acked only after its dead letter is confirmed too.
//
// A policy can overrule a queue's arguments. The adapter refuses one under which
// the server would delete confirmed messages, as far as AMQP shows it; set
// [Config.Management] for the rest. It cannot publish for later.
//
// Creating a subscription takes a second and a half, because a server that is
// killed sooner after making a quorum queue loses it, confirmed messages and all.
package rabbitmq
