// Package consumer runs a handler function on a subscription of any
// [model.Broker]. Call [Run].
//
// It keeps the rules that hand-written loops tend to break:
//
//   - A message is acked only after its own handler has returned nil. An error
//     or a panic nacks it.
//   - It takes no more messages than it can start on, so none runs out of
//     attempts while it waits.
//   - It renews the leases of what it holds, if the broker has any.
//   - It handles the messages of one key one at a time, in the order received,
//     and does not go on with them past one that failed.
//   - A shutdown is not a failure: what it interrupts is handed back, not nacked.
//   - It outlasts a broker's errors, and subscribes again if they persist.
//
// Delivery is at least once, so a handler must be idempotent: see package inbox.
package consumer
