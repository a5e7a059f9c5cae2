package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fenced       = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	markdownLink = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

const repository = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

// eachPage calls f with every page of the manual.
func eachPage(t *testing.T, f func(t *testing.T, path, text string)) {
	pages, _ := filepath.Glob(filepath.Join(repository, "docs", "*.md"))
	nested, _ := filepath.Glob(filepath.Join(repository, "docs", "*", "*.md"))
	for _, path := range append(append(pages, nested...), filepath.Join(repository, "README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) { f(t, path, read(t, path)) })
	}
}

// A go block must stand in compiled code, and a text block in a golden file or
// an example's output.
func TestDocsQuoteWhatIsCompiledOrCompared(t *testing.T) {
	var sources []string
	err := filepath.WalkDir(repository, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && (strings.HasSuffix(path, ".go") || strings.Contains(path, "testdata")) {
			text := read(t, path)
			sources = append(sources, squeezed(text), squeezed(strings.ReplaceAll(text, "//", "")))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	eachPage(t, func(t *testing.T, _, text string) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			quoted := func(source string) bool { return strings.Contains(source, squeezed(block[2])) }
			if (block[1] == "go" || block[1] == "text") && !slices.ContainsFunc(sources, quoted) {
				t.Errorf("no file holds:\n%s", block[2])
			}
		}
	})
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, link := range markdownLink.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if link[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == link[2]
			}) {
				t.Errorf("%s has no heading #%s", target, link[2])
			}
		}
	})
}
