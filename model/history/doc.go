// Package history reads and writes histories as JSON Lines, the format of
// docs/histories.md, which a program in any language can produce, also among the
// other lines of its log.
//
// To record a Go program, make a [Recorder] and pass its broker through
// [Recorder.Wrap]. To judge files of any length, call [Check].
//
//   - Short histories in memory: [Read], [Write].
//   - Long ones, line by line and merged by time: [Scan], [Source], [Line].
package history
