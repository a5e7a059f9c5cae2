// Package chaos decides what goes wrong, and when.
//
// Most users meet only its names: a [Fault] to leave out of a search, a
// [Move] to script, a [Schedule] saved under testdata. Package props does the
// rest.
//
// An [Engine] executes one [Plan]. The code under test runs as actors, which
// call [Actor.Step] at each seam. Left alone, an actor runs until it blocks,
// and then the first ready one takes over. A [Move] departs from that at one
// step: it injects a fault, or pauses the actor, which sends it to the back
// of the line. Pauses can express every interleaving, and most bugs need only
// one or two, so a schedule is a short list that can be swept, shrunk and read.
//
//   - [NewCoroutines] simulates code that starts no goroutine. It is the fastest.
//   - [NewBubble] simulates any code, under go test.
//   - [NewLive] lets goroutines run free, for the race detector and real servers.
//
// The seams that need more than a step have packages of their own below this one.
package chaos
