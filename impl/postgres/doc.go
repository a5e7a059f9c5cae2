// Package postgres is a broker on PostgreSQL tables, for version 13 and later.
// Call [Open].
//
// Each prefix is a schema named ackward_<prefix>, which Open creates if it is
// missing and migrates if it has the format before this one. A subscription has
// a readable row for each message, and programs that speak only SQL can share it
// through the schema's functions publish, receive and ack.
//
// What a message costs is bounded, whatever the backlog, the keys or the
// consumers. No transaction stays open while a handler runs, and consumers in any
// number of processes compete for messages.
package postgres
