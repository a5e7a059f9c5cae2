package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ackward-dev/ackward/model/history"
)

// checkInput is the files of one check, which a story needs to read twice.
type checkInput struct {
	stderr io.Writer
	files  []*checkFile
}

type checkFile struct {
	source history.Source // whose Reader is that of the latest reading
	reader io.Reader
	info   os.FileInfo // nil if reader is no file
	closer io.Closer
	// A pipe is read again from a copy. Failing to make one costs the story,
	// not the check.
	copy        *os.File
	copyErr     error
	copyRemoved bool
}

func openCheckInput(cmd *cobra.Command, paths []string, output string) (*checkInput, error) {
	if len(paths) == 0 {
		if f, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(f.Fd())) {
			return nil, errors.New("name a history file, or pipe one in; see ackward check --help")
		}
		paths = []string{"-"}
	}
	in := &checkInput{stderr: cmd.ErrOrStderr()}
	for _, path := range paths {
		err := in.open(path, cmd.InOrStdin())
		if err == nil {
			err = probePage(output, in.files[len(in.files)-1].info)
		}
		if err != nil {
			in.close()
			return nil, err
		}
	}
	return in, nil
}

func (in *checkInput) open(path string, stdin io.Reader) error {
	f := &checkFile{source: history.Source{Name: "stdin"}, reader: stdin}
	earlier := in.files
	in.files = append(in.files, f)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		f.source.Name, f.reader, f.closer = path, file, file
	}
	if file, ok := f.reader.(*os.File); ok {
		var err error
		if f.info, err = file.Stat(); err != nil {
			return err
		}
		if f.info.IsDir() {
			return fmt.Errorf("%s is a directory; name the files in it", f.source.Name)
		}
		if start, err := file.Seek(0, io.SeekCurrent); err == nil && f.info.Mode().IsRegular() {
			// Both readings see the same bytes of a log that is still growing.
			f.reader = io.NewSectionReader(file, start, f.info.Size()-start)
		}
	}
	for _, other := range earlier {
		if other.reader == f.reader || os.SameFile(other.info, f.info) {
			return fmt.Errorf("%s is given twice, which would repeat its effects", f.source.Name)
		}
	}
	return nil
}

func (in *checkInput) names() (names []string) {
	for _, f := range in.files {
		names = append(names, f.source.Name)
	}
	return names
}

// sources starts a reading, with a progress bar that finish removes.
func (in *checkInput) sources(ctx context.Context, label string, again bool) (sources []history.Source, finish func()) {
	const worthABar = 1 << 20
	total := int64(0)
	for _, f := range in.files {
		if section, ok := f.reader.(*io.SectionReader); ok && total >= 0 {
			total += section.Size()
		} else {
			total = -1
		}
	}
	stderr := in.stderr
	if total >= 0 && total < worthABar {
		stderr = io.Discard
	}
	bar := newProgress(stderr, label, total, progressbar.OptionShowBytes(true))
	for _, f := range in.files {
		r := f.reader
		if _, ok := r.(*io.SectionReader); !ok {
			if r = interruptible(ctx, r); again {
				// Where an open file can be removed, no way of dying leaves it behind.
				if f.copy, f.copyErr = os.CreateTemp("", "ackward-check-"); f.copyErr == nil {
					f.copyRemoved = os.Remove(f.copy.Name()) == nil
				}
				r = io.TeeReader(r, f)
			}
		}
		counted := progressbar.NewReader(r, bar)
		f.source.Reader = &counted
		sources = append(sources, f.source)
	}
	return sources, func() { _ = bar.Finish() }
}

// interruptible lets Ctrl-C end a read from a pipe that has gone silent.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// Write adds to the copy of a pipe.
func (f *checkFile) Write(p []byte) (int, error) {
	if f.copyErr == nil {
		_, f.copyErr = f.copy.Write(p)
	}
	return len(p), nil
}

func (in *checkInput) rewind() error {
	for _, f := range in.files {
		if f.copyErr != nil {
			return fmt.Errorf("keep a copy of %s for the report: %w", f.source.Name, f.copyErr)
		}
		if section, ok := f.reader.(*io.SectionReader); ok {
			f.reader = io.NewSectionReader(section.Outer())
			continue
		}
		size, err := f.copy.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		f.reader = io.NewSectionReader(f.copy, 0, size)
	}
	return nil
}

func (in *checkInput) close() {
	for _, f := range in.files {
		if f.closer != nil {
			f.closer.Close()
		}
		if f.copy != nil {
			if f.copy.Close(); !f.copyRemoved {
				os.Remove(f.copy.Name())
			}
		}
	}
}
