package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/ackward-dev/ackward/chaos/server"
)

var slow = flag.Bool("slow", false, "also run the manual's commands that compile something or verify a server")

var (
	testFunc   = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz|Example)\w*)`)
	realBroker = regexp.MustCompile(`jetstream|rabbitmq|redis|kafka|postgres`)
)

// small holds the flags that set a budget, with the value that this test gives them.
var small = map[string]string{
	"--for": "100ms", "--schedules": "100",
	"-benchtime": "1x", "-backlog": "1000", "-histories": "800", "-speed": "1s",
}

// Every command in a sh block is run on a small budget, unless it says here why not.
func TestDocsCommandsWork(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			switch {
			case block[1] != "sh":
			case strings.HasPrefix(block[2], "go mod edit"):
				t.Run("", func(t *testing.T) { adopt(t, block[2]) })
			default:
				for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", " ")) {
					t.Run("", func(t *testing.T) { try(t, line) })
				}
			}
		}
	})
}

func try(t *testing.T, line string) {
	if t.Log(strings.TrimSpace(line)); *slow {
		t.Parallel()
	}
	words := split(t, strings.Replace(line, "go run ./cmd/ackward", "ackward", 1))
	for len(words) > 0 && strings.Contains(words[0], "=") {
		words = words[1:]
	}
	for i := 1; i < len(words); i++ {
		if value, ok := small[words[i-1]]; ok {
			words[i] = value
		} else if slices.Contains([]string{"--html", "--out", "--dir", "-cpuprofile"}, words[i-1]) {
			words[i] = filepath.Join(t.TempDir(), filepath.Base(words[i]))
		}
	}
	switch {
	case len(words) == 0:
	case words[0] == "ackward":
		tryOurs(t, words[1:])
	case words[0] == "go":
		tryGo(t, words[1:])
	case !strings.Contains(read(t, filepath.Join(repository, ".ci", "run")), words[0]):
		t.Error("neither this test nor .ci/run runs it")
	}
}

func split(t *testing.T, line string) []string {
	words, err := shlex.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	if end := slices.IndexFunc(words, func(w string) bool { return w == "|" || w == ">" }); end >= 0 {
		return words[:end]
	}
	return words
}

func tryOurs(t *testing.T, args []string) {
	for i, arg := range args {
		if _, err := os.Stat(filepath.Join(repository, arg)); err == nil && strings.Contains(arg, "/") {
			args[i] = filepath.Join(repository, arg)
		}
	}
	has := func(word string) bool { return slices.Contains(args, word) }
	verifiesServer := args[0] == "verify" && slices.ContainsFunc(args, realBroker.MatchString)
	switch {
	case has("--url"), !*slow && (verifiesServer || has("gate")):
		// A URL names a server of the reader's, which no test may touch.
		args = slices.Insert(args, 1, "--help=true")
	case has("gate"):
		program := filepath.Join(t.TempDir(), "ackward.exe")
		runGo(t, ".", nil, "build", "-o", program)
		args = slices.Concat(args[:2], []string{"--rounds", "10", "--for", "500ms", program, program}, args[4:])
	case verifiesServer:
		args = append(args, "--out", t.TempDir())
	case args[0] == "verify" && !has("--for"):
		args = append(args, "--schedules", small["--schedules"])
	case args[0] == "bench":
		args = append(args, "--for", small["--for"], "--rounds", "1")
	}
	// What the verdict is, is for other tests to say.
	status, _, errs := ackward(t.Context(), args...)
	if strings.Contains(errs, server.ErrNotInstalled.Error()) && os.Getenv("CI") == "" {
		t.Skip(errs)
	} else if status == exitBadInput {
		t.Error(errs)
	}
}

func tryGo(t *testing.T, args []string) {
	dir := repository
	if args[0] == "-C" {
		dir, args = filepath.Join(dir, args[1]), args[2:]
	}
	at := slices.IndexFunc(args, func(a string) bool { return strings.HasPrefix(a, ".") })
	if at < 0 {
		t.Fatal("it names no package")
	} else if args[at] == "./..." {
		return // the suite itself
	}
	checkNames(t, filepath.Join(dir, args[at]), args)
	hasBudget := slices.ContainsFunc(args, func(a string) bool { return small[a] != "" || a == "-bench" })
	switch {
	case !*slow:
	case args[0] == "test" && hasBudget:
		runGo(t, dir, nil, append(args, "-benchtime", small["-benchtime"], "-o", filepath.Join(t.TempDir(), "test"))...)
	case args[0] == "test":
		// The suite runs these tests, and the seeds of a fuzzer. Listing them tries the flags.
		runGo(t, dir, nil, append(withoutFuzzing(args), "-list", ".")...)
	case args[0] == "run" && !strings.HasPrefix(args[at], "./examples"):
		// The programs that measure the manual's tables take minutes at any budget.
		runGo(t, dir, nil, slices.Insert(args, at+1+leadingFlags(args[at+1:]), "-h")...)
	default:
		runGo(t, dir, []string{"GOBIN=" + t.TempDir()}, args...)
	}
}

// leadingFlags returns how many words the flags at the start of args take, each with a value.
func leadingFlags(args []string) (n int) {
	for n+1 < len(args) && strings.HasPrefix(args[n], "-") {
		n += 2
	}
	return n
}

// withoutFuzzing saves compiling everything once more, with the fuzzer's instruments.
func withoutFuzzing(args []string) []string {
	if at := slices.Index(args, "-fuzz"); at >= 0 {
		return slices.Delete(args, at, at+2)
	}
	return args
}

// checkNames requires that the package in dir exists, and has the tests that args name.
func checkNames(t *testing.T, dir string, args []string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	if len(files) == 0 {
		t.Fatal("no such package")
	}
	var names []string
	for _, file := range files {
		for _, found := range testFunc.FindAllStringSubmatch(read(t, file), -1) {
			names = append(names, found[1])
		}
	}
	for i, name := range args[:len(args)-1] {
		pattern, _, _ := strings.Cut(args[i+1], "/")
		if slices.Contains([]string{"-run", "-bench", "-fuzz"}, name) && pattern != "^$" && !slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString) {
			t.Errorf("%s matches nothing", pattern)
		}
	}
}

// adopt follows the README's steps for the library, in a new module.
func adopt(t *testing.T, steps string) {
	if !*slow {
		t.Skip("it needs -slow")
	}
	clone, err := filepath.Abs(repository)
	dir := t.TempDir()
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(filepath.Join(clone, "examples", "first")))
	}
	if err != nil {
		t.Fatal(err)
	}
	runGo(t, dir, nil, "mod", "init", "example.com/first")
	for line := range strings.Lines(steps) {
		args := split(t, line)[1:]
		for i := range args {
			args[i] = strings.Replace(args[i], "../ackward", clone, 1)
		}
		runGo(t, dir, nil, args...)
	}
}

func runGo(t *testing.T, dir string, env []string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
