// Package props finds the schedule in which code loses an event, applies it
// twice or applies it out of order, and tells it as a short story.
//
// There is one call for each kind of code:
//
//   - [CheckService] checks handlers, outboxes and relays as they stand.
//   - [CheckBroker] checks a broker, queue or client wrapper against the
//     guarantees that it declares. [FuzzBroker] does so under go test -fuzz,
//     and [VerifyBroker] outside a test.
//
// A check first simulates: one goroutine at a time, on virtual time, under
// single faults, pairs of them and random storms. A failure is shrunk, saved
// under testdata/ackward and replayed first from then on. If there is none, the
// check runs live, on free goroutines, so that -race sees real races.
//
// It fails the test unless its verdict is held. [Search] sets the budget, and
// the [Report] says what was covered.
//
// # Describing a service
//
// A first check needs four fields of [Service]:
//
//   - Database: the [SQL] schema.
//   - Start: your own wiring, with the database, HTTP client and broker of an [Env].
//   - Input: [Messages] or [Requests].
//   - Observe: [Tables], a [Query] or a [Value].
//
// The rest can wait until you need it:
//
//   - What the outside world promises: [Queue], [Receiver].
//   - A client that Env lacks: [Env.Call] with a [Call], and [Shared] for its state,
//     or [Env.Connect] with a seam of your own.
//   - What no experiment can show: the declarations in [Service], which a report prints.
//   - An invariant of your own: a function of [State].
//   - More than one service: [Peer].
//   - A real broker behind your own client: [OwnClient], [Feed].
//
// # Describing a broker
//
// A [Broker] says how to open one from a [Setup], and what it guarantees.
package props
