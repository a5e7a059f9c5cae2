package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const lostAckFile = "testdata/check/lost-ack.jsonl"

func runCheck(ctx context.Context, stdin io.Reader, args ...string) (exitStatus, string) {
	var out bytes.Buffer
	return run(ctx, append([]string{"check"}, args...), stdin, &out, &out), out.String()
}

func TestCheckCommand(t *testing.T) {
	text, err := os.ReadFile(lostAckFile)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.SplitAfter(string(text), "\n")
	dir := t.TempDir()
	mine := filepath.Join(dir, "mine.jsonl")
	if err := os.WriteFile(mine, text, 0o666); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, stdin string
		args        []string
		status      exitStatus
		want        string
	}{
		{"a file", "", []string{lostAckFile}, exitViolated, "lost-ack.jsonl:6  ✗ the ack is lost"},
		{"a pipe", string(text), nil, exitViolated, "applies evt-1001 again                stdin:8"},
		{"the proof", "\n" + string(text), []string{"-"}, exitViolated, "Proof: stdin:6, 9"},
		{"later violations", "", []string{"testdata/check/several.jsonl"}, exitViolated, "in mailer  (testdata/check/several.jsonl:2, 5, 6, 19)"},
		{"held", strings.Join(lines[:7], "") + lines[9], nil, exitHeld, "held: 1 message in 8 events"},
		{"not drained", strings.Join(lines[:4], ""), nil, exitInconclusive, "is still owed"},
		{"empty", "", nil, exitInconclusive, "stdin has no events"},
		{"cut off", string(text[:100]), nil, exitBadInput, "stdin:2: broken JSON"},
		{"control characters", `{"op":"deliver","id":"\u001b[2J","sub":"\u001b[2J"}`, nil, exitViolated, `\x1b[2J reached`},
		{"no such file", "", []string{"absent.jsonl"}, exitBadInput, "absent.jsonl"},
		{"a directory", "", []string{dir}, exitBadInput, "is a directory"},
		{"one file twice", "", []string{mine, mine}, exitBadInput, "given twice"},
		{"no times", "", []string{mine, lostAckFile}, exitBadInput, `mine.jsonl:1: the line has no "time"`},
		{"the report over the history", "", []string{mine, "--html", mine}, exitBadInput, "would overwrite"},
		{"a negative skew", "", []string{mine, "--skew=-1s"}, exitBadInput, "--skew"},
	} {
		status, out := runCheck(t.Context(), strings.NewReader(c.stdin), c.args...)
		if status != c.status || !strings.Contains(out, c.want) || strings.Contains(out, "\x1b") {
			t.Errorf("%s: %v, want %v and %q in\n%s", c.name, status, c.status, c.want, out)
		}
	}
}

func TestCheckWritesJSONAndAPageForALongPipe(t *testing.T) {
	var in bytes.Buffer
	fmt.Fprintln(&in, `{"op":"subscribe","sub":"s","topic":"t"}`)
	for n := range 5000 {
		fmt.Fprintf(&in, `{"op":"publish","id":%[1]d,"topic":"t"}`+"\n"+`{"op":"effect","id":%[1]d,"sub":"s"}`+"\n", n)
	}
	fmt.Fprintln(&in, `{"op":"effect","id":"3000","sub":"s"}`)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	path := filepath.Join(dir, "page.html")
	status, out := runCheck(t.Context(), &in, "--json", "--html", path)

	var got struct {
		Verdict    string
		Violations []struct {
			Kind, ID, Sub string
			Lines         []struct{ Line int }
		}
		Subscriptions []struct{ Published, Unknown int }
	}
	const want = "{violated [{duplicate-effect 3000 s [{6003} {10002}]}] [{5000 5000}]}"
	if err := json.Unmarshal([]byte(out), &got); err != nil || status != exitViolated || fmt.Sprint(got) != want {
		t.Errorf("%v, %v: %s", status, err, out)
	}
	if page, err := os.ReadFile(path); err != nil || !bytes.Contains(page, []byte(`"applies 3000 again","At":"stdin:10002"`)) {
		t.Errorf("the page lacks the story: %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("left behind: %v", left)
	}
}

func TestCheckInterruptedOnASilentPipe(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	defer w.Close()
	go func() {
		fmt.Fprintln(w, `{"op":"drained"}`)
		cancel()
	}()
	if status, out := runCheck(ctx, r); status != exitInconclusive || !strings.Contains(out, "interrupted") {
		t.Errorf("%v: %s", status, out)
	}
}

func TestCheckMergesTheLogsOfServices(t *testing.T) {
	t.Chdir("testdata/logs")
	const zone = "--skip-text --zone "
	for flags, want := range map[string]string{
		"":                                  `worker.log:2: the line is not a JSON object: "Traceback`,
		"--skip-text":                       `worker.log:5: "asctime" is "2026-03-01 13:00:00,300", which has no time zone`,
		zone + "Europe/Berlin":              "note: skipped 6 lines without an event\nviolated: 1 violation",
		zone + "+01:00 --json":              `"lines":[{"file":"worker.log","line":6},{"file":"worker.log","line":8}]`,
		zone + "+0100 --json":               `"skipped":6`,
		zone + "./worker.log=CET --zone=Z":  "violated: 1 violation",
		zone + "other.log=UTC":              "other.log, which is not among",
		zone + "Mars":                       "--zone: unknown time zone Mars",
		zone + "CET --time-field api.log=t": `api.log:2: the line has no "t"`,
	} {
		if _, out := runCheck(t.Context(), nil, strings.Fields("api.log worker.log "+flags)...); !strings.Contains(out, want) {
			t.Errorf("%s: want %q in\n%s", flags, want, out)
		}
	}
}
