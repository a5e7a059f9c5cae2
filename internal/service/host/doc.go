// Package host runs a service once, and says what happened. It judges nothing
// that takes a second run to see.
//
// A [Host] owns the resources and engines that serve one run after another. Each
// run has a world. Its instances hold the service's code, and each is the gate of
// its own calls: the seams, and the consumers of the world's queue, take every step
// there. A ledger notes what the calls did. When the world has come to rest, a
// [Snapshot] holds all that can be observed.
//
// [Host.Play] runs under faults. [Host.Serial] runs without, one message or
// request at a time, in an order that the caller chooses.
package host
