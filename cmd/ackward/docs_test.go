package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/shlex"
)

var (
	fenced       = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	markdownLink = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	testFunc     = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz|Example)\w*)`)
	needsServer  = regexp.MustCompile(`jetstream|rabbitmq|redis|kafka|postgres|gate`)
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
	for _, path := range append(pages, filepath.Join(repository, "README.md")) {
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

// Our own commands are run, and interrupted if they take long; those that need a
// server have their flags parsed. A go command must name code that exists.
func TestDocsCommandsWork(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			if block[1] != "sh" {
				continue
			}
			for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", " ")) {
				words, err := shlex.Split(strings.Replace(line, "go run ./cmd/ackward", "ackward", 1))
				if err != nil {
					t.Fatalf("%s: %v", line, err)
				}
				for len(words) > 0 && strings.Contains(words[0], "=") {
					words = words[1:]
				}
				if len(words) > 1 && words[0] == "ackward" {
					tryOurs(t, words[1:], needsServer.MatchString(line))
				} else if len(words) > 1 && words[0] == "go" {
					tryGo(t, words[1:])
				}
			}
		}
	})
}

func tryOurs(t *testing.T, args []string, onlyParse bool) {
	if end := slices.IndexFunc(args, func(a string) bool { return a == "|" || a == ">" }); end >= 0 {
		args = args[:end]
	}
	for i, arg := range args {
		if _, err := os.Stat(filepath.Join(repository, arg)); err == nil && strings.Contains(arg, "/") {
			args[i] = filepath.Join(repository, arg)
		} else if i > 0 && slices.Contains([]string{"--html", "--out", "--dir"}, args[i-1]) {
			args[i] = filepath.Join(t.TempDir(), filepath.Base(arg))
		}
	}
	if onlyParse {
		args = slices.Insert(args, 1, "--help=true")
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if args[0] == "verify" || args[0] == "bench" {
		defer time.AfterFunc(150*time.Millisecond, interrupt).Stop()
	}
	if status, _, errs := ackward(ctx, args...); status == exitBadInput {
		t.Errorf("ackward %s: %s", strings.Join(args, " "), errs)
	}
}

func tryGo(t *testing.T, args []string) {
	dir := repository
	if args[0] == "-C" {
		dir = filepath.Join(dir, args[1])
	}
	at := slices.IndexFunc(args, func(a string) bool { return strings.HasPrefix(a, ".") && !strings.HasSuffix(a, "...") })
	if at < 0 {
		return
	}
	files, _ := filepath.Glob(filepath.Join(dir, args[at], "*.go"))
	var names []string
	for _, file := range files {
		for _, found := range testFunc.FindAllStringSubmatch(read(t, file), -1) {
			names = append(names, found[1])
		}
	}
	if len(files) == 0 {
		t.Errorf("go %s: no such package", strings.Join(args, " "))
	}
	for i, flag := range args[:len(args)-1] {
		pattern, _, _ := strings.Cut(args[i+1], "/")
		if slices.Contains([]string{"-run", "-bench", "-fuzz"}, flag) && pattern != "^$" && !slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString) {
			t.Errorf("go %s: %s matches nothing", strings.Join(args, " "), pattern)
		}
	}
}
