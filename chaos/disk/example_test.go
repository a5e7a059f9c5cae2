package disk_test

import (
	"errors"
	"fmt"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/model"
)

// save is the storage code under test: it replaces a file's content.
func save(d model.Disk, text string, syncFile bool) error {
	f, err := d.Create("settings.new")
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = f.WriteAt([]byte(text), 0); err == nil && syncFile {
		err = f.Sync()
	}
	if err != nil {
		return err
	}
	if err := d.Rename("settings.new", "settings"); err != nil {
		return err
	}
	return d.SyncDir()
}

func load(d model.Disk) string {
	f, err := d.Open("settings")
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	buf := make([]byte, 64)
	n, _ := f.ReadAt(buf, 0)
	return string(buf[:n])
}

// findLoss cuts the power before each call of a save in turn, and after the last.
func findLoss(syncFile bool) string {
	for cut := 0; ; cut++ {
		for seed := range uint64(20) {
			d := disk.New()
			if err := save(d, "old", true); err != nil {
				return err.Error()
			}
			calls, when := 0, "after the save"
			d.Before = func(op disk.Op) disk.Fault {
				if calls++; calls > cut {
					when = "before " + op.String()
					d.Kill() // this call and all later ones fail
				}
				return disk.None
			}
			err := save(d, "new", syncFile)
			got := load(d.PowerLoss(seed))
			if got != "new" && (got != "old" || err == nil) {
				return fmt.Sprintf("power lost %s: the file holds %q", when, got)
			}
			if !errors.Is(err, disk.ErrCrashed) && seed == 19 {
				return "always old or new"
			}
		}
	}
}

// To test your own storage code, write it against model.Disk and cut the power
// at every call that it makes.
func Example() {
	fmt.Println("without a sync:", findLoss(false))
	fmt.Println("with a sync:", findLoss(true))
	// Output:
	// without a sync: power lost before sync the directory: the file holds "n"
	// with a sync: always old or new
}
