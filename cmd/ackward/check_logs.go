package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // for --zone, on Windows and in bare containers

	"github.com/spf13/cobra"

	"github.com/ackward-dev/ackward/model/history"
)

// logFlags settle what a service's log leaves open.
type logFlags struct {
	skipOps           []string
	skipText          bool
	timeFields, zones []string
}

func (f *logFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.skipOps, "skip-op", nil, "skip lines whose op is `NAME`, which is the service's own (repeatable)")
	flags.BoolVar(&f.skipText, "skip-text", false, "skip lines of plain text, such as stack traces")
	flags.StringArrayVar(&f.timeFields, "time-field", nil, "the field that holds the time, as `[FILE=]NAME` (repeatable)")
	flags.StringArrayVar(&f.zones, "zone", nil, "the zone of times that name none, as `[FILE=]ZONE`: UTC, Local, Europe/Berlin, +01:00 (repeatable)")
}

func (f *logFlags) apply(files []*checkFile) error {
	for _, file := range files {
		file.source.SkipOps, file.source.SkipText = f.skipOps, f.skipText
	}
	err := forEachFile("--time-field", f.timeFields, files, func(s *history.Source, name string) error {
		s.TimeField = name
		return nil
	})
	if err != nil {
		return err
	}
	return forEachFile("--zone", f.zones, files, func(s *history.Source, name string) (err error) {
		s.Zone, err = zoneNamed(name)
		return err
	})
}

// forEachFile sets the values of a flag. One that names a file wins over one that does not.
func forEachFile(flag string, values []string, files []*checkFile, set func(*history.Source, string) error) error {
	named := map[*checkFile]bool{}
	for _, given := range values {
		path, value, one := strings.CutLast(given, "=")
		if !one {
			value = given
		}
		if value == "" {
			return fmt.Errorf("%s %q has no value", flag, given)
		}
		found := !one
		for _, file := range files {
			if one && filepath.Clean(path) != filepath.Clean(file.source.Name) || !one && named[file] {
				continue
			}
			found, named[file] = true, one
			if err := set(&file.source, value); err != nil {
				return fmt.Errorf("%s: %w", flag, err)
			}
		}
		if !found {
			return fmt.Errorf("%s names %s, which is not among the files to check", flag, path)
		}
	}
	return nil
}

func zoneNamed(name string) (*time.Location, error) {
	for _, layout := range []string{"Z07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), nil
		}
	}
	return time.LoadLocation(name)
}
