package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ackward-dev/ackward/internal/output"
)

// probePage fails if --html cannot be written, or would overwrite an input or a
// file that ackward did not make. It is called before the work, and again before
// the page is written, since a file may have appeared meanwhile.
func probePage(path string, inputs ...os.FileInfo) error {
	if path == "" {
		return nil
	}
	if existing, err := os.Stat(path); err == nil {
		for _, input := range inputs {
			if os.SameFile(existing, input) {
				return fmt.Errorf("--html would overwrite the input %s", path)
			}
		}
	}
	if err := output.CheckPage(path); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}

// writePage writes the page of --html, once all of it is known.
func writePage(path string, render func(io.Writer) error) error {
	var page bytes.Buffer
	if err := cmp.Or(render(&page), probePage(path)); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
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
