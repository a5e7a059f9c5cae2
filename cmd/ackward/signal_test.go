//go:build unix

package main

import (
	"bytes"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ackward-dev/ackward/chaos/server"
)

const asCommand = "ACKWARD_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	m.Run()
}

// process prepares the command as a process, with a temporary folder of its own.
func process(t *testing.T, args ...string) (cmd *exec.Cmd, tmp string) {
	tmp = t.TempDir()
	cmd = exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+tmp, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = t.Output()
	return cmd, tmp
}

// signalled starts cmd and sends sig once it has made something. It expects an
// inconclusive report, and that nothing is left.
func signalled(t *testing.T, cmd *exec.Cmd, sig syscall.Signal, made func() bool) {
	t.Helper()
	var out bytes.Buffer
	cmd.Stdout = &out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for !made() {
		select {
		case err := <-ended:
			t.Fatalf("it ended unasked: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	if err := cmd.Process.Signal(sig); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; exitStatus(cmd.ProcessState.ExitCode()) != exitInconclusive || !strings.Contains(out.String(), "interrupted") {
		t.Errorf("%v: %s", err, &out)
	}
	if made() {
		t.Error("it left its data behind")
	}
}

func hasFiles(dir string) func() bool {
	return func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "*"))
		return len(found) > 0
	}
}

// A test that runs under nohup would pass that on to its children.
func catchHangup(t *testing.T) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(caught) })
}

func TestNoSignalLeavesAFolder(t *testing.T) {
	catchHangup(t)
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSYS} {
		t.Run(sig.String(), func(t *testing.T) {
			cmd, tmp := process(t, "bench", "--broker", "disk", "--rate", "100", "--for", "1h")
			signalled(t, cmd, sig, hasFiles(tmp))
		})
	}
	t.Run("gate", func(t *testing.T) {
		cmd, tmp := process(t, "bench", "gate", os.Args[0], os.Args[0], "--for", "1h", "--", "--broker", "disk", "--rate", "100")
		signalled(t, cmd, syscall.SIGHUP, hasFiles(tmp))
	})
}

func TestAHangupLeavesNoSchema(t *testing.T) {
	catchHangup(t)
	url := server.ForTest(t, server.Config{Kind: server.Postgres}).DirectURL()
	db, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close(t.Context())
	schemas := func() (n int) {
		if err := db.QueryRow(t.Context(), "SELECT count(*) FROM pg_namespace").Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	before := schemas()
	for _, args := range [][]string{{"bench", "--rate", "100"}, {"verify"}} {
		cmd, _ := process(t, append(args, "--broker", "postgres", "--url", url, "--for", "1h")...)
		signalled(t, cmd, syscall.SIGHUP, func() bool { return schemas() > before })
	}
}

func TestAClosedPipeIsAnErrorAndNoSignal(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	r.Close()
	defer w.Close()
	cmd, tmp := process(t, "check")
	cmd.Stdin, cmd.Stdout = strings.NewReader(mustRead(t, lostAckFile)), w
	if err := cmd.Run(); exitStatus(cmd.ProcessState.ExitCode()) != exitBadInput || hasFiles(tmp)() {
		t.Errorf("%v, and files are left: %v", err, hasFiles(tmp)())
	}
}
