package disk

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// sectorSize is the unit in which the medium reorders the parts of a write.
const sectorSize = 512

// Kill ends the process, and returns the disk that the next one finds. What
// was unsynced is still readable there, and still unsynced.
//
// From then on every call on d and its files fails without effect. To crash d
// again is to crash the disk that took its place.
func (d *Disk) Kill() *Disk { return d.crash(func(*Disk) {}) }

// PowerLoss is [Disk.Kill] for the whole machine. The seed decides what
// becomes of all that is unsynced:
//
//   - 0 drops it.
//   - 1 keeps it, except the second half of each file's last write.
//   - Any other keeps each create, rename and remove or undoes it. Each file
//     keeps either its writes up to some byte, or any of their 512-byte sectors.
func (d *Disk) PowerLoss(seed uint64) *Disk {
	return d.crash(func(next *Disk) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for _, r := range next.relinks {
			if seed == 1 || seed > 1 && rng.IntN(2) == 0 {
				next.durable.apply(r)
			}
		}
		next.names, next.relinks = slices.Clone(next.durable), nil
		for i, l := range next.names {
			n := l.node
			if slices.ContainsFunc(next.names[:i], func(l link) bool { return l.node == n }) {
				// Of two renames only the second was kept. The file has both
				// names, as after a repair of the file system, but not shared.
				n = &inode{durable: slices.Clone(n.durable)}
				next.names[i].node, next.durable[i].node = n, n
			}
			n.losePower(seed, rng)
		}
	})
}

// Unsynced reports whether a power loss could take text away: it is among the
// bytes that are not synced, or a change to the directory is not.
func (d *Disk) Unsynced(text string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.relinks) > 0 || slices.ContainsFunc(d.names, func(l link) bool { return bytes.Contains(l.node.written, []byte(text)) })
}

func (d *Disk) crash(damage func(next *Disk)) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.next != nil {
		return d.next.crash(damage)
	}
	d.next = &Disk{names: d.names, durable: d.durable, relinks: d.relinks, spare: d.spare, stock: d.stock}
	d.next.mu.Off = d.mu.Off
	d.fenced.Store(true)
	d.names, d.durable, d.relinks = nil, nil, nil
	damage(d.next)
	return d.next
}

func (n *inode) losePower(seed uint64, rng *rand.Rand) {
	switch {
	case seed == 0 || len(n.changes) == 0:
		n.keepPrefix(-1)
	case seed == 1:
		last := 0
		for _, c := range n.changes {
			if !c.cut {
				last = c.n
			}
		}
		n.keepPrefix(len(n.written) - (last+1)/2)
	case rng.IntN(2) == 0:
		n.keepPrefix(rng.IntN(len(n.written)+2) - 1)
	default:
		n.keepScattered(rng)
	}
	n.cached = append(n.cached[:0], n.durable...)
}

// keepPrefix persists the changes in order until budget bytes are written.
func (n *inode) keepPrefix(budget int) {
	n.flush(func(p []byte, off int) {
		if budget > 0 {
			n.store(p[:min(budget, len(p))], off)
		}
		budget -= len(p)
	}, func(size int) {
		if budget >= 0 {
			n.cut(size)
		}
	})
}

func (n *inode) keepScattered(rng *rand.Rand) {
	odds := 2 + rng.IntN(6) // one part in this many is lost
	n.flush(func(p []byte, off int) {
		for len(p) > 0 {
			part := min(len(p), sectorSize-off%sectorSize)
			if rng.IntN(odds) != 0 {
				n.store(p[:part], off)
			}
			p, off = p[part:], off+part
		}
	}, func(size int) {
		if rng.IntN(odds) != 0 {
			n.cut(size)
		}
	})
	if len(n.cached) > len(n.durable) && rng.IntN(2) == 0 {
		n.cut(len(n.cached)) // the new size reached the medium before the data
	}
}

// FlipBit inverts one bit of one file, chosen by seed, in the cache and on the
// medium. It passes over the zeros that end a file, which are mostly space set
// aside, and reports false if there is nothing else.
func (d *Disk) FlipBit(seed uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	total := 0
	for _, l := range d.names {
		total += l.node.used()
	}
	if total == 0 {
		return false
	}
	rng := rand.New(rand.NewPCG(seed, 1))
	at, bit := rng.IntN(total), byte(1)<<rng.IntN(8)
	for _, l := range d.names {
		if used := l.node.used(); at >= used {
			at -= used
			continue
		}
		l.node.flip(at, bit)
		break
	}
	return true
}

func (n *inode) used() int {
	end := len(n.cached)
	for end > 0 && n.cached[end-1] == 0 {
		end--
	}
	return end
}

func (n *inode) flip(at int, bit byte) {
	n.cached[at] ^= bit
	unsynced, rest := false, n.written
	for _, c := range n.changes {
		if c.off <= at && at < c.off+c.n {
			rest[at-c.off] ^= bit
			unsynced = true
		}
		rest = rest[c.n:]
	}
	if !unsynced && at < len(n.durable) {
		n.durable[at] ^= bit
	}
}
