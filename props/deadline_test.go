package props_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// TestUsersSlowCheck stands for a user's test that meets a mishap. The test
// below runs it in a process of its own.
func TestUsersSlowCheck(t *testing.T) {
	mishap := os.Getenv("USERS_MISHAP")
	if mishap == "" {
		t.Skip("it is run by another test")
	}
	forever := make(chan struct{})
	b := twist{}.broker(model.Leases | model.SurvivesKill)
	open := b.Open
	b.Open = func(ctx context.Context, s props.Setup) (model.Broker, error) {
		saved, _ := filepath.Glob("testdata/ackward/*/*.schedule")
		switch shrinking := len(saved) > 0; {
		case shrinking && mishap == "exit while shrinking":
			os.Exit(3)
		case shrinking && mishap == "hang while shrinking", mishap == "hang on real time":
			<-forever
		}
		return open(ctx, s)
	}
	if mishap == "hang on real time" {
		b.Server = calmServer{}
	}
	props.CheckBroker(t, b)
	if mishap == "hang afterwards" {
		<-forever
	}
}

func TestAFindingOutlivesTheTest(t *testing.T) {
	t.Parallel()
	const story, killed = "lost: evt-", "panic: test timed out"
	var checks sync.WaitGroup // they mostly wait, so they need not take turns
	for mishap, want := range map[string]struct {
		says, lacks string
		schedules   int
	}{
		"none":                 {story, "shrinking did not finish", 1},
		"exit while shrinking": {"", killed, 1},
		"hang while shrinking": {story, killed, 1},
		"hang afterwards":      {story, "--- PASS", 1},
		"hang on real time":    {"raise go test -timeout", killed, 0},
	} {
		checks.Go(func() {
			dir, timeout := t.TempDir(), "-test.timeout=10m"
			if strings.HasPrefix(mishap, "hang") {
				timeout = "-test.timeout=8s"
			}
			out, err := rerun(t, dir, []string{"USERS_MISHAP=" + mishap}, "-test.run=^TestUsersSlowCheck$", timeout)
			saved, _ := filepath.Glob(filepath.Join(dir, "testdata", "ackward", "*", "*"))
			if err == nil || !strings.Contains(out, want.says) || strings.Contains(out, want.lacks) || len(saved) != 3*want.schedules {
				t.Errorf("%s: error %v, saved %v, and:\n%s", mishap, err, saved, out)
			}
			if want.schedules == 0 {
				return
			}
			// One schedule could not find it afresh.
			out, _ = rerun(t, dir, []string{"USERS_MISHAP=none", "ACKWARD_SCHEDULES=1"}, "-test.run=^TestUsersSlowCheck$")
			if !strings.Contains(out, story) {
				t.Errorf("%s: what was saved does not fail again:\n%s", mishap, out)
			}
		})
	}
	checks.Wait()
}

// impatient is a context that ends once it has been asked so often.
type impatient struct {
	context.Context
	left atomic.Int64
}

func (c *impatient) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestARunThatIsCutShortAccusesNobody(t *testing.T) {
	for asked := int64(0); asked < 1000; asked += 1 + asked/4 {
		for name, search := range map[string]func(context.Context, props.Broker) (props.Report, error){
			"coroutines": props.VerifyBroker, "bubble": props.SearchIn(t, false), "live": props.SearchIn(t, true),
		} {
			ctx := &impatient{Context: context.Background()}
			ctx.left.Store(asked)
			if r, err := search(ctx, ours("disk")); err != nil || r.Reason != "the search was interrupted" {
				t.Fatalf("%s, after %d questions: %v\n%s", name, asked, err, r)
			}
		}
	}
}
