// Package ownclient is a warehouse with consumer loops of its own, on franz-go
// and on amqp091. Each comes in a broken and a sound form. The code knows
// nothing of ackward; its tests check it against real servers.
package ownclient
