// Package engine runs code under a schedule.
//
// An [Engine] executes one [Plan]. The code under test runs as actors, which
// call [Actor.Step] at each seam and learn there which fault to carry out.
//
//   - [NewCoroutines] simulates code that starts no goroutine. It is the fastest.
//   - [NewBubble] simulates any code, under go test.
//   - [NewLive] lets goroutines run free, for the race detector and real servers.
//
// All that relies on the internals of Go's runtime is in the files named runtime*.go.
package engine
