// Package broker is a message broker that runs inside your process, in memory
// or on a directory.
//
// Call [New] for one in memory, or [Open] for one that keeps all it confirms
// through a kill or a power loss. Either is a [model.Broker]: subscribe, then
// publish. Package consumer runs a handler function on a subscription.
//
//   - Each subscription gets every message of its topic at least once. Its
//     consumers compete, and hold a message under a lease.
//   - A key has one message in flight, so its order survives redelivery. Other
//     keys flow past one that is stuck.
//   - A message keeps its headers, and [Broker.PublishAfter] delays it.
//   - A message that keeps failing becomes a dead letter: see
//     [Broker.DeadLetters], [Broker.Revive] and [Broker.Discard].
//   - Publishing an id again stores nothing, and a full backlog makes the
//     publisher wait: see [Options].
//   - [Broker.Stats] shows the backlogs, and [Broker.Unsubscribe] deletes one.
//
// The broker starts no goroutine, and waits only on its clock. With [OpenDisk],
// [Options.Clock] and [Options.Yield], a simulation can replay it exactly.
package broker
