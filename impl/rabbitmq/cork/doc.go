// Package cork joins the small writes of a client that flushes after each
// message, as amqp091-go does. The adapter uses it, and so can a client of your
// own: return [New] from its dial function.
package cork
