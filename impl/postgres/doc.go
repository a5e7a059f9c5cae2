// Package postgres is a broker on PostgreSQL tables, for version 13 and later.
// Call [Open].
//
// Each prefix is a schema named ackward_<prefix>, which Open creates if it is
// missing. A subscription is a log whose rows hold up to 64 messages each, and a
// batch is leased with one row. A message gets a row of its own only if it stays
// long, or if many wait behind their keys or are leased at once. So what a
// message costs is bounded, whatever the backlog, the keys or the consumers.
// No transaction stays open while a handler runs, and consumers in any number of
// processes compete for messages.
package postgres
