// Package outbox publishes a message if and only if a database transaction
// commits. It works on SQLite and PostgreSQL through database/sql, and with
// any broker of package model.
//
// Create the tables with [Outbox.Migrate], call [Outbox.Add] in the
// transaction that changes the data, and keep [Outbox.Relay] running.
//
// A message is published at least once and always under the same id, so pair
// the outbox with package inbox. The first copies of one key's messages reach
// an ordered broker in the order in which their transactions committed. A
// repeat may come at any later time.
//
//   - Set-up: [New], [Options], [Outbox.Migrate], [Dialect.Schema], [Dialect.Upgrade].
//   - Publishing: [Outbox.Add], [Outbox.AddAfter], [Outbox.Relay], [Outbox.Flush].
//   - Operating: [Outbox.Pending], [Outbox.Failures], [Outbox.Discard].
package outbox
