package server

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// installDirs are where scripts/install-servers.sh puts what no package of the
// system provides.
func installDirs() []string {
	dirs := []string{"/usr/local/share/ackward"}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = slices.Insert(dirs, 0, filepath.Join(home, ".local/share/ackward"))
	}
	return dirs
}

// programDirs lists the folders that may hold a server, best first.
func programDirs() []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, dir := range installDirs() {
		dirs = append(dirs, filepath.Join(dir, "bin"), filepath.Join(dir, "conda/bin"))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	slices.Reverse(debian)
	return append(dirs, debian...)
}

func searchPath() string { return strings.Join(programDirs(), string(os.PathListSeparator)) }

// find returns the first file that matches one of patterns under one of dirs.
func find(what string, dirs []string, patterns ...string) (string, error) {
	for _, dir := range dirs {
		for _, pattern := range patterns {
			if matches, _ := filepath.Glob(filepath.Join(dir, pattern)); len(matches) > 0 {
				return matches[0], nil
			}
		}
	}
	return "", fmt.Errorf("%s is %w", what, ErrNotInstalled)
}

func program(name string) (string, error) { return find(name, programDirs(), name) }
