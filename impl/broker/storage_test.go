package broker_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// An image is the content of a directory.
type image map[string]string

func imageOf(t testing.TB, d model.Disk) image {
	t.Helper()
	names, err := d.List()
	check(t, err)
	files := image{}
	for _, name := range names {
		f, err := d.Open(name)
		check(t, err)
		content, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<30))
		check(t, errors.Join(err, f.Close()))
		files[name] = string(content)
	}
	return files
}

func imageOfFS(t testing.TB, dir fs.FS) image {
	t.Helper()
	entries, err := fs.ReadDir(dir, ".")
	check(t, err)
	files := image{}
	for _, e := range entries {
		content, err := fs.ReadFile(dir, e.Name())
		check(t, err)
		files[e.Name()] = string(content)
	}
	return files
}

func (im image) disk(t testing.TB) *disk.Disk {
	t.Helper()
	d := disk.New()
	for name, content := range im {
		f, err := d.Create(name)
		check(t, err)
		_, err = f.WriteAt([]byte(content), 0)
		check(t, err)
	}
	return d
}

func (im image) with(name, content string) image {
	changed := maps.Clone(im)
	changed[name] = content
	return changed
}

func usage(d model.Disk) (total int64) {
	names, _ := d.List()
	for _, name := range names {
		if f, err := d.Open(name); err == nil {
			size, _ := f.Size()
			total += size
		}
	}
	return total
}

// refusesOrKeeps wants either a refusal that names the place and changes
// nothing, or all that was confirmed. It reports which.
func refusesOrKeeps(t *testing.T, l *ledger, im image, what string) (refused bool) {
	t.Helper()
	d := im.disk(t)
	err := l.reopen(d)
	if err == nil {
		return false
	}
	if !errors.Is(err, broker.ErrDamaged) || !strings.Contains(err.Error(), "at offset") || !maps.Equal(im, imageOf(t, d)) {
		t.Fatalf("%s: %v, or the files changed", what, err)
	}
	return true
}

// The broker was killed, so its last frames have nothing to vouch for them.
func TestEveryDamagedByteIsReported(t *testing.T) {
	d, l := disk.New(), newLedger(3)
	check(t, l.live(d, 30))
	im := imageOf(t, d.Kill())
	for name, content := range im {
		for i := range len(strings.TrimRight(content, "\x00")) {
			changed := []byte(content)
			changed[i] ^= 1 << (i % 7)
			if what := fmt.Sprint(name, " byte ", i); !refusesOrKeeps(t, l, im.with(name, string(changed)), what) {
				t.Fatalf("%s: the damage went unnoticed", what)
			}
		}
	}
}

func TestDamageAmongZeroPayloadsIsNoTear(t *testing.T) {
	d := disk.New()
	b := openDisk(t, d, broker.Options{})
	subscribe(t, b, "s")
	check(t, b.Publish(ctx, model.Message{ID: "1", Topic: "t", Payload: make([]byte, 4096)}))
	im := imageOf(t, d.Kill())
	const name = "0000000000000000.log"
	changed := []byte(im[name])
	changed[2000] ^= 1
	_, err := broker.OpenDisk(im.with(name, string(changed)).disk(t), broker.Options{})
	wantError(t, err, broker.ErrDamaged)
}

func TestMissingPartsAreReportedAfterClose(t *testing.T) {
	d, l := disk.New(), newLedger(4)
	b := openDisk(t, d, smallLog())
	check(t, errors.Join(l.run(b, 60), b.Close()))
	im := imageOf(t, d)
	for name, content := range im {
		without := maps.Clone(im)
		delete(without, name)
		if !refusesOrKeeps(t, l, without, "without "+name) {
			t.Errorf("opened without %s", name)
		}
		for end := len(strings.TrimRight(content, "\x00")) - 1; end >= 0; end -= 16 {
			zeroed := content[:end] + strings.Repeat("\x00", len(content)-end)
			if !refusesOrKeeps(t, l, im.with(name, content[:end]), name) || !refusesOrKeeps(t, l, im.with(name, zeroed), name) {
				t.Fatalf("opened with %s cut at %d", name, end)
			}
		}
	}
}

func TestBlankFrameBeforeTheTailIsDamage(t *testing.T) {
	d := disk.New()
	b := openDisk(t, d, broker.Options{})
	subscribe(t, b, "s")
	publish(t, b, "1")
	publish(t, b, "2")
	im := imageOf(t, d.Kill())
	const name = "0000000000000000.log"
	log := im[name]
	_, err := broker.OpenDisk(im.with(name, log[:64]+strings.Repeat("\x00", 64)+log[128:]).disk(t), broker.Options{})
	if wantError(t, err, broker.ErrDamaged); !strings.Contains(err.Error(), name+" is damaged at offset 64") {
		t.Error(err)
	}
}

func TestDamageAfterOpenIsNotDelivered(t *testing.T) {
	d := disk.New()
	b := openDisk(t, d, smallLog())
	c := subscribe(t, b, "s")
	publish(t, b, "1")
	const name = "0000000000000000.log"
	f, err := d.Open(name)
	check(t, err)
	_, err = f.WriteAt([]byte("!"), int64(strings.Index(imageOf(t, d)[name], "<1>")))
	check(t, err)
	_, err = poll(c)
	wantError(t, err, broker.ErrDamaged)
}

// withChecksum ends a state file.
func withChecksum(state []byte) string {
	return string(binary.LittleEndian.AppendUint32(state, crc32.Checksum(state, crc32.MakeTable(crc32.Castagnoli))))
}

func TestUnknownVersionIsRefused(t *testing.T) {
	d := disk.New()
	check(t, openDisk(t, d, smallLog()).Close())
	im := imageOf(t, d)
	state := []byte(im["state"])
	state[8] = 3
	im["state"] = withChecksum(state[:len(state)-4])
	d = im.disk(t)
	_, err := broker.OpenDisk(d, smallLog())
	if wantError(t, err, broker.ErrVersion); errors.Is(err, broker.ErrDamaged) || !maps.Equal(im, imageOf(t, d)) {
		t.Errorf("%v, or the files changed", err)
	}
}

func TestFailedSyncStopsAllWrites(t *testing.T) {
	d := disk.New()
	b := openDisk(t, d, smallLog())
	c := subscribe(t, b, "s")
	publish(t, b, "1")
	held := expect(t, c, "1")
	failed := false
	d.Before = func(op disk.Op) disk.Fault {
		if failed {
			t.Errorf("%v after a failed sync", op)
		}
		if failed = op.Kind == disk.Sync; failed {
			return disk.Fail
		}
		return disk.None
	}
	err := b.Publish(ctx, messages("2")...)
	if wantError(t, err, broker.ErrStopped, disk.ErrIO); model.OutcomeOf(err, 0) != model.Unknown {
		t.Errorf("the outcome of %v is not unknown", err)
	}
	wantError(t, b.Publish(ctx, messages("2")...), broker.ErrStopped, model.ErrRefused)
	wantError(t, c.Ack(ctx, held...), broker.ErrStopped)
	wantError(t, b.Close(), broker.ErrStopped)
}

func TestFullDiskRefusesAndRecoversByAcks(t *testing.T) {
	for _, segment := range []int{0, 32 << 10} { // larger than the disk, and smaller
		d, capacity := disk.New(), int64(400<<10)
		d.Before = func(op disk.Op) disk.Fault {
			used := usage(d)
			capacity = max(capacity, used) // what a partial write stored did fit
			if op.Grows && used+int64(op.Len) >= capacity {
				return disk.Full
			}
			return disk.None
		}
		b := openDisk(t, d, broker.Options{Clock: new(handClock), SegmentSize: segment, DedupWindow: 100})
		c := subscribe(t, b, "s")
		next := 0 // a refused id is used again
		for round := range 3 {
			first := next
			var err error
			for ; ; next++ {
				if err = b.Publish(ctx, model.Message{ID: fmt.Sprint(next), Topic: "t", Key: "k", Payload: make([]byte, 500)}); err != nil {
					break
				}
			}
			if wantError(t, err, broker.ErrDiskFull, model.ErrRefused, disk.ErrFull); next-first < 100 {
				t.Fatalf("segments of %d, round %d: only %d messages fit", segment, round, next-first)
			}
			for ; first < next; first++ {
				ds, err := poll(c)
				if check(t, err); len(ds) != 1 || ds[0].ID != fmt.Sprint(first) {
					t.Fatalf("got %d messages instead of message %d", len(ds), first)
				}
				check(t, c.Ack(ctx, ds...))
			}
		}
		expect(t, subscribe(t, openDisk(t, d.PowerLoss(0), smallLog()), "s"))
	}
}

func TestSpaceComesBackPastStuckMessages(t *testing.T) {
	const segment = 8 << 10
	d, opts := disk.New(), broker.Options{Clock: new(handClock), SegmentSize: segment, DedupWindow: 10, MaxAttempts: 1}
	b := openDisk(t, d, opts)
	c := subscribe(t, b, "s")
	_, err := b.Subscribe(ctx, "idle", "absent")
	check(t, err)
	publish(t, b, "stuck0", "dead0")
	check(t, c.Nack(ctx, expect(t, c, "stuck0", "dead0")[1]))
	for i := 1; i <= 2000; i++ {
		check(t, b.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: "t", Payload: make([]byte, 1000)}))
		if i%20 == 0 { // every few segments get one that stays
			check(t, b.Publish(ctx, messages(fmt.Sprint("stuck", i))[0], model.Message{ID: fmt.Sprint(i), Topic: "idle"}))
		}
		ds, err := poll(c)
		check(t, errors.Join(err, c.Ack(ctx, ds...)))
		if names, _ := d.List(); usage(d) > 5*segment || len(names) > 8 {
			t.Fatalf("after %d messages the log has %d bytes in %v", i, usage(d), names)
		}
	}
	stats := openDisk(t, d.PowerLoss(0), opts).Stats()
	if stats[0].Backlog != 101 || stats[0].Dead != 1 || stats[1].Backlog != 100 {
		t.Errorf("after reopening: %+v", stats)
	}
}

func TestDenseBacklogIsNeverCopied(t *testing.T) {
	d := disk.New()
	d.Before = func(op disk.Op) disk.Fault {
		if strings.HasSuffix(op.Name, ".pack") {
			t.Fatal(op)
		}
		return disk.None
	}
	b := openDisk(t, d, broker.Options{SegmentSize: 8 << 10})
	subscribe(t, b, "s")
	for i := range 200 {
		check(t, b.Publish(ctx, model.Message{ID: fmt.Sprint(i), Topic: "t", Payload: make([]byte, 1000)}))
	}
}

func TestCountsAndDeletionsOutliveTheProcess(t *testing.T) {
	for _, clean := range []bool{false, true} {
		d, opts := disk.New(), broker.Options{Clock: new(handClock), MaxAttempts: 2, Backoff: -1}
		b := openDisk(t, d, opts)
		c := subscribe(t, b, "s")
		subscribe(t, b, "again")
		publish(t, b, "a1", "b1", "c1", "d1")
		check(t, b.Unsubscribe(ctx, "again"))
		subscribe(t, b, "again")
		check(t, c.Nack(ctx, expect(t, c, "a1", "b1", "c1", "d1")...))
		ds := expect(t, c, "a1", "b1", "c1", "d1")
		check(t, c.Nack(ctx, ds[3], ds[2], ds[1]))
		check(t, errors.Join(b.Discard(ctx, "s", "c1"), c.Close()))
		expect(t, subscribe(t, b, "s"), "a1")
		if clean {
			check(t, b.Close())
		}

		b = openDisk(t, d.Kill(), opts)
		expect(t, subscribe(t, b, "again"))
		c = subscribe(t, b, "s")
		again := expect(t, c, "a1")
		if again[0].Attempt != 4 {
			t.Errorf("attempt %d, want 4", again[0].Attempt)
		}
		wantError(t, c.Ack(ctx, ds[0]), model.ErrStale)
		check(t, c.Nack(ctx, again...))
		expectDead(t, b, "d1", "b1", "a1")
	}
}

// Were a2 delivered first, a power loss could bring a1 back behind it.
func TestSuccessorWaitsUntilTheDeathIsDurable(t *testing.T) {
	d, clock := disk.New(), new(handClock)
	opts := broker.Options{Clock: clock, MaxAttempts: 1, Lease: 1}
	b := openDisk(t, d, opts)
	c := subscribe(t, b, "s")
	publish(t, b, "a1", "a2")
	expect(t, c, "a1")
	clock.advance(1)
	expect(t, c, "a2")
	expectDead(t, openDisk(t, d.PowerLoss(0), opts), "a1")
}
