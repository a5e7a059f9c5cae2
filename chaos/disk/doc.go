// Package disk is a simulated disk that loses power, fills up and rots. Any
// storage code that is written against [model.Disk] runs on it.
//
// Start with [New]. [Disk.Before] makes single calls fail. [Disk.Kill] and
// [Disk.PowerLoss] end the process or the machine and return the disk that the
// next process finds. [Disk.FlipBit] damages what is stored.
//
// The model is that of a journalling file system with a page cache:
//
//   - Bytes are durable once their file is synced, and names once the
//     directory is. Neither implies the other.
//   - A failed sync drops its writes for good. They stay readable until the
//     power fails, and no later sync saves them unless they are written again.
//   - A write that is lost leaves the old bytes, or zeros where the file has
//     grown. It never harms bytes outside its own range.
//   - A rename is atomic.
//
// Everything is deterministic: the same calls and seeds give the same bytes.
package disk
