// Package model says what correct means. It imports no other ackward package
// and starts nothing.
//
// To write an adapter, implement [Broker] and [Consumer] and declare the
// [Guarantees] that it keeps. To judge a run, pass its events to [Check].
//
//   - The contract: [Message], [Delivery], [Broker], [Consumer], and the
//     optional [Extender] and [DeadLetterer].
//   - What a call's error means: [Outcome], [OutcomeOf], [ErrRefused], [BatchError].
//   - What a simulation replaces: [Env], [Clock], [Disk].
//   - What happened, and whether it was right: [Event], [Checker], [Result].
//   - The same for porcupine: [Spec].
package model
