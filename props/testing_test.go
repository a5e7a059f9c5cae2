package props_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// TestUsersCheck stands for a user's test. The test below runs it in a process
// of its own, to see it fail.
func TestUsersCheck(t *testing.T) {
	b := map[string]props.Broker{
		"broken":  twist{}.broker(model.Leases | model.SurvivesKill),
		"fixed":   {Open: ours("memory").Open, Guarantees: model.Leases | model.SurvivesKill},
		"changed": twist{}.broker(model.Leases),
		"":        twist{}.broker(model.Leases),
	}[os.Getenv("USERS_BROKER")]
	b.Search.Schedules = 200
	props.CheckBroker(t, b)
}

// rerun runs this test binary in dir, and returns its output.
func rerun(t *testing.T, dir string, env []string, flags ...string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(t.Context(), self, flags...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), append([]string{"ACKWARD_SCHEDULES=", "GORACE=atexit_sleep_ms=0"}, env...)...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestAFailureIsSavedAndReplayedFirst(t *testing.T) {
	dir := t.TempDir()
	run := func(passes bool, want string, env ...string) {
		t.Helper()
		if out, err := rerun(t, dir, env, "-test.run=^TestUsersCheck$", "-test.v"); (err == nil) != passes || !strings.Contains(out, want) {
			t.Fatalf("with %v: error %v, and want %q in:\n%s", env, err, want, out)
		}
	}
	run(false, "Replay: go test -run 'TestUsersCheck$'", "USERS_BROKER=broken")
	// One schedule could not find it afresh.
	run(false, "lost: evt-1", "USERS_BROKER=broken", "ACKWARD_SCHEDULES=1")
	if saved, _ := filepath.Glob(filepath.Join(dir, "testdata", "ackward", "TestUsersCheck", "*.schedule")); len(saved) != 1 {
		t.Errorf("saved %v, want one schedule", saved)
	}
	run(true, "held: 320 schedules", "USERS_BROKER=fixed", "ACKWARD_SCHEDULES=300")
	run(false, "tests nothing any more", "USERS_BROKER=changed")
	run(false, "not a number", "ACKWARD_SCHEDULES=lots")
	run(false, "is not i/n", "ACKWARD_SHARD=0/2")
}
