// Package chaos names what goes wrong, and when: a [Fault] to leave out of a
// search, a [Move] to script, a [Schedule] saved under testdata. Package props
// does the rest.
//
// The code under test runs as actors, which take a step at each call through a
// seam. Left alone, an actor runs until it blocks, and then the first ready one
// takes over. A [Move] departs from that at one step: it injects a fault, or
// pauses the actor, which sends it to the back of the line. Pauses can express
// every interleaving, and most bugs need only one or two, so a schedule is a
// short list that can be swept, shrunk and read.
//
// A seam that has faults of its own defines them with [NewFault]. The seams
// that need more than a step have packages of their own below this one.
package chaos
