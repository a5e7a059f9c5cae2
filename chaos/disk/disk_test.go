package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/bits"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/model"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(f model.File, text string, off int64) error {
	_, err := f.WriteAt([]byte(text), off)
	return err
}

// withFile returns a disk on which the file "a" durably holds text.
func withFile(t *testing.T, text string) (*disk.Disk, model.File) {
	t.Helper()
	d := disk.New()
	f, err := d.Create("a")
	check(t, err)
	check(t, write(f, text, 0), f.Sync(), d.SyncDir())
	return d, f
}

func content(t *testing.T, d *disk.Disk, name string) string {
	t.Helper()
	f, err := d.Open(name)
	check(t, err)
	all, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
	check(t, err)
	return string(all)
}

func want(t *testing.T, d *disk.Disk, text string) {
	t.Helper()
	if got := content(t, d, "a"); got != text {
		t.Fatalf("the file holds %q, want %q", got, text)
	}
}

func always(f disk.Fault) func(disk.Op) disk.Fault { return func(disk.Op) disk.Fault { return f } }

func TestKillKeepsWritesUnsynced(t *testing.T) {
	d, f := withFile(t, "old")
	check(t, write(f, "new!", 0))
	d = d.Kill()
	want(t, d, "new!")
	want(t, d.PowerLoss(0), "old")
}

func TestCrashFencesEveryCall(t *testing.T) {
	d, f := withFile(t, "old")
	var next *disk.Disk
	d.Before = func(disk.Op) disk.Fault { next = d.Kill(); return disk.None }
	errs := []error{write(f, "new", 0), f.Sync(), f.Truncate(0), d.Remove("a"), d.Rename("a", "b"), d.SyncDir()}
	_, create := d.Create("c")
	_, open := d.Open("a")
	_, list := d.List()
	_, read := f.ReadAt(make([]byte, 1), 0)
	for i, err := range append(errs, create, open, list, read, f.Close()) {
		if !errors.Is(err, disk.ErrCrashed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	want(t, next, "old")
}

func TestSeedOneTearsTheLastWrite(t *testing.T) {
	d, f := withFile(t, "........")
	check(t, write(f, "aaaa", 0), write(f, "bbbb", 4))
	want(t, d.PowerLoss(1), "aaaabb..")
}

func TestFailedSyncLosesItsWritesForGood(t *testing.T) {
	d, f := withFile(t, "old")
	check(t, write(f, "lost", 0))
	d.Before = always(disk.Fail)
	if err := f.Sync(); !errors.Is(err, disk.ErrIO) {
		t.Fatal(err)
	}
	d.Before = nil
	check(t, write(f, "+", 4), f.Sync())
	want(t, d, "lost+")
	want(t, d.PowerLoss(1), "old\x00+")
}

func TestFullFailsOnlyGrowth(t *testing.T) {
	d, f := withFile(t, "....")
	d.Before = always(disk.Full)
	check(t, write(f, "ab", 0), f.Sync())
	n, err := f.WriteAt([]byte("cdefgh"), 2)
	_, create := d.Create("b")
	if n != 4 || !errors.Is(err, disk.ErrFull) || !errors.Is(create, disk.ErrFull) {
		t.Errorf("wrote %d: %v; create: %v", n, err, create)
	}
	want(t, d, "abcdef")
}

func TestPowerLossReachesEveryOutcome(t *testing.T) {
	const synced, sector = "synced", 512
	outcome := func(seed uint64) (names, text string) {
		d, f := withFile(t, synced)
		_, err := d.Create("gone")
		check(t, err, d.SyncDir(), write(f, strings.Repeat("x", sector), sector), write(f, strings.Repeat("y", sector), 2*sector))
		_, err = d.Create("new")
		check(t, err, d.Rename("a", "b"), d.Remove("gone"))
		d = d.PowerLoss(seed)
		list, err := d.List()
		check(t, err)
		return strings.Join(list, " "), content(t, d, list[0])
	}
	seen := map[string]bool{}
	for seed := range uint64(300) {
		names, text := outcome(seed)
		if again, same := outcome(seed); again != names || same != text {
			t.Fatalf("seed %d does not repeat", seed)
		}
		if !strings.HasPrefix(text, synced) {
			t.Fatalf("seed %d harmed synced bytes", seed)
		}
		x, y := strings.Count(text, "x"), strings.Count(text[len(synced):], "y")
		seen[names] = true
		seen["reordered"] = seen["reordered"] || x == 0 && y == sector
		seen["torn"] = seen["torn"] || x%sector != 0
		seen["kept"] = seen["kept"] || x+y == 2*sector
	}
	for _, outcome := range []string{"a", "b", "a gone", "b gone", "a new", "b new", "a gone new", "b gone new", "reordered", "torn", "kept"} {
		if !seen[outcome] {
			t.Errorf("never saw %q", outcome)
		}
	}
	if len(seen) != 11 {
		t.Errorf("saw an impossible directory: %v", seen)
	}
}

func TestFlipBitFlipsOneDurably(t *testing.T) {
	if disk.New().FlipBit(0) {
		t.Error("flipped a bit of an empty disk")
	}
	for seed := range uint64(50) {
		d, _ := withFile(t, "data\x00\x00")
		d.FlipBit(seed)
		got, flipped := []byte(content(t, d, "a")), 0
		for i, b := range []byte("data") {
			flipped += bits.OnesCount8(b ^ got[i])
		}
		if flipped != 1 || !bytes.Equal(got[4:], []byte{0, 0}) {
			t.Fatalf("seed %d gave %q", seed, got)
		}
		want(t, d.PowerLoss(0), string(got))
	}
}

func TestMisuseIsAnError(t *testing.T) {
	d, f := withFile(t, "x")
	_, exists := d.Create("a")
	_, missing := d.Open("b")
	_, nested := d.Create("x/y")
	got := []error{exists, missing, d.Remove("b"), nested, write(f, "x", -1), write(f, "x", 1<<40), f.Close(), f.Sync()}
	wanted := []error{fs.ErrExist, fs.ErrNotExist, fs.ErrNotExist, fs.ErrInvalid, fs.ErrInvalid, fs.ErrInvalid, nil, fs.ErrClosed}
	if !slices.EqualFunc(got, wanted, errors.Is) {
		t.Errorf("got %v", got)
	}
}

func TestSerialDiskInheritsOnlyMemory(t *testing.T) {
	first := disk.NewSerial(nil)
	old, err := first.Create("a")
	check(t, err)
	check(t, write(old, "synced", 0), old.Sync(), first.SyncDir(), write(old, "and not", 6))
	killed := first.Kill()

	d := disk.NewSerial(first)
	if names, err := d.List(); err != nil || len(names) > 0 {
		t.Fatalf("the next disk holds %q: %v", names, err)
	}
	f, err := d.Create("a")
	check(t, err)
	check(t, write(f, "x", 2), f.Sync(), d.SyncDir())
	_, err = killed.Create("b")
	for _, err := range []error{err, write(old, "late", 0), old.Close()} {
		if !errors.Is(err, disk.ErrCrashed) {
			t.Errorf("a call on an earlier disk returned %v", err)
		}
	}
	want(t, d.PowerLoss(1), "\x00\x00x")
}

func TestAnOldSerialDiskKeepsNoLaterOneAlive(t *testing.T) {
	first := disk.NewSerial(nil)
	second := weak.Make(disk.NewSerial(first))
	if runtime.GC(); second.Value() != nil {
		t.Error("the first disk leads to the second")
	}
	runtime.KeepAlive(first)
}

func TestUnsyncedTellsWhatAPowerLossCouldTake(t *testing.T) {
	d, f := withFile(t, "old")
	check(t, write(f, "new", 3))
	if d.Unsynced("old") || !d.Unsynced("new") {
		t.Errorf("before the sync: old %v, new %v", d.Unsynced("old"), d.Unsynced("new"))
	}
	if check(t, f.Sync()); d.Unsynced("new") {
		t.Error("a sync left it unsynced")
	}
	if check(t, d.Rename("a", "b")); !d.Unsynced("old") {
		t.Error("a rename counts as synced")
	}
}
