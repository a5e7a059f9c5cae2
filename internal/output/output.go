// Package output keeps ackward from overwriting a file that it did not make.
package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// headSize is enough of a file to know a page by.
const headSize = 4 << 10

// page matches the start of the page of a history or a benchmark, from any release.
var page = regexp.MustCompile(`^<!doctype html>\s+<html lang="en">\s+<head>\s+(<meta .*\s+)*` +
	`<meta http-equiv="Content-Security-Policy" content="default-src 'none';.*\s+<title>(held|violated|inconclusive): `)

// evidence matches, by ending, the files that a later run of the same failure
// may write anew. A schedule is not among them, since people edit those.
var evidence = map[string]*regexp.Regexp{
	"html":           page,
	"porcupine.html": regexp.MustCompile(`<title>Porcupine</title>`),
	// Before its version, a recording has a time, which ends in Z. It is the user's.
	"jsonl": regexp.MustCompile(`^\{"op":.*([^Z]"|[^"]),"ackward":\d+\}\r?\n`),
}

// CheckPage returns an error unless a page can be written to path without harm:
// nothing is there, or an earlier page, an empty file that is named as a page,
// a pipe, or a device such as a terminal. It changes nothing that is there.
func CheckPage(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		// This also refuses a symbolic link that leads nowhere.
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		return errors.Join(file.Close(), os.Remove(path))
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		return nil // unopened, or a pipe's reader would take this for the page
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, headSize))
	if err != nil || page.Match(head) || len(head) == 0 && strings.EqualFold(filepath.Ext(path), ".html") {
		return err
	}
	return fmt.Errorf("the page would overwrite %s, which is not a page that ackward wrote; name a new file for it, such as report.html", path)
}

// Save writes each file to base, a dot and its ending, and returns that base.
// If this would replace anything but the same bytes or earlier evidence, it
// uses base-2 instead, or base-3 and so on. The contents may depend on the base.
func Save(base string, files func(base string) (map[string][]byte, error)) (string, error) {
	if err := os.MkdirAll(filepath.Dir(base), 0o777); err != nil {
		return "", err
	}
	for n, name := 2, base; ; n, name = n+1, fmt.Sprintf("%s-%d", base, n) {
		contents, err := files(name)
		free := true
		for ending, content := range contents {
			free = free && !taken(name+"."+ending, content, evidence[ending])
		}
		if !free {
			continue
		}
		for ending, content := range contents {
			err = errors.Join(err, os.WriteFile(name+"."+ending, content, 0o666))
		}
		return name, err
	}
}

// taken reports whether something is at path that content must not replace.
func taken(path string, content []byte, ours *regexp.Regexp) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false // if it is not merely absent, writing will say why
	}
	if !info.Mode().IsRegular() {
		return true
	}
	old, err := os.ReadFile(path)
	return err != nil || !bytes.Equal(old, content) && (ours == nil || !ours.Match(old))
}

// SaveServerLog keeps the log of a server whose run found no verdict in dir,
// and returns its path.
func SaveServerLog(dir string, seed uint64, log []byte) (string, error) {
	const ending = "server.log"
	base, err := Save(filepath.Join(dir, fmt.Sprint("inconclusive-", seed)), func(string) (map[string][]byte, error) {
		return map[string][]byte{ending: log}, nil
	})
	return base + "." + ending, err
}
