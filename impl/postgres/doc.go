// Package postgres is a broker on PostgreSQL tables, for version 13 and later.
// Call [Open].
//
// Each prefix is a schema named ackward_<prefix>, which Open creates if it is
// missing. A message is one row for each subscription, deleted by its ack.
// A batch is leased with one row, each message is looked at once however long
// it waits behind its key, and no transaction stays open while a handler runs.
// Consumers in any number of processes compete for messages.
package postgres
