// Package inbox makes a handler's effect happen once however often its message
// is delivered, by recording the message's id in the handler's own transaction.
// It works on SQLite and PostgreSQL through database/sql.
//
// Create the table with [Inbox.Migrate] and wrap each handler with
// [Inbox.Handler]. Code that begins its own transaction calls [Record].
//
// Only what the transaction writes happens once. To publish from a handler, add
// to an outbox in that transaction; to call another system, send it the
// message's id as an idempotency key.
package inbox
