package main

import (
	"errors"
	"fmt"
	"os"
)

// probePage fails now if --html could not be written when the work is done, or
// would overwrite one of its inputs. It changes nothing that is there.
func probePage(path string, inputs ...os.FileInfo) error {
	if path == "" {
		return nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if existing, err := os.Stat(path); err == nil {
		for _, input := range inputs {
			if os.SameFile(existing, input) {
				return fmt.Errorf("--html would overwrite the input %s", path)
			}
		}
		if existing.Mode()&os.ModeNamedPipe != 0 {
			return nil // its reader would take the probe for the page
		}
		flags = os.O_WRONLY
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	if err = file.Close(); flags&os.O_CREATE != 0 {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// probeOut makes the folder of --out, and fails now if it would take no file.
func probeOut(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	file, err := os.CreateTemp(dir, ".probe-")
	if err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
