package broker_test

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func openDir(t testing.TB, dir string, opts broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	return b
}

func TestDirectoryIsLockedAndForeignFilesStay(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "queue")
	b := openDir(t, dir, broker.Options{})
	notes := filepath.Join(dir, "notes.log")
	check(t, os.WriteFile(notes, nil, 0o600))
	_, err := broker.Open(dir, broker.Options{})
	wantError(t, err, broker.ErrLocked)
	check(t, b.Close())
	openDir(t, dir, broker.Options{})
	_, err = os.Stat(notes)
	check(t, err)
	for _, bad := range []string{"", notes} {
		if _, err := broker.Open(bad, broker.Options{}); err == nil {
			t.Errorf("opened %q", bad)
		}
	}
}

const childDir = "ACKWARD_TEST_CHILD_DIR"

// child prints a line before and after each call, until it is killed. Its own
// process id keeps its messages apart from those of earlier children.
func child(t *testing.T, dir string) {
	b := openDir(t, dir, broker.Options{SegmentSize: 4 << 10})
	c := subscribe(t, b, "s")
	go func() {
		for into := make([]model.Delivery, 1); ; {
			if _, err := c.Receive(ctx, into); err != nil {
				return
			}
			if id := into[0].ID; !strings.HasPrefix(id, "stuck") {
				fmt.Println("acking", id)
				if c.Ack(ctx, into...) == nil {
					fmt.Println("acked", id)
				}
			}
		}
	}()
	for i := range 100_000 {
		id := fmt.Sprintf("%s%d%06d", []string{"stuck", "a", "b", "c"}[i%4], os.Getpid(), i)
		publish(t, b, id)
		fmt.Println("confirmed", id)
	}
}

func TestKilledProcessLosesNothing(t *testing.T) {
	if dir := os.Getenv(childDir); dir != "" {
		child(t, dir)
		return
	}
	dir, said := t.TempDir(), map[string]bool{}
	for round := range 4 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledProcessLosesNothing$")
		cmd.Env = append(os.Environ(), childDir+"="+dir)
		out, err := cmd.StdoutPipe()
		check(t, errors.Join(err, cmd.Start()))
		killed := false
		for n, lines := 0, bufio.NewScanner(out); lines.Scan(); n++ {
			if said[lines.Text()] = true; n == 100+37*round {
				_, err := broker.Open(dir, broker.Options{})
				wantError(t, err, broker.ErrLocked)
				killed = cmd.Process.Kill() == nil
			}
		}
		if err := cmd.Wait(); !killed {
			t.Fatalf("the child ended by itself: %v", err)
		}
	}

	c := subscribe(t, openDir(t, dir, broker.Options{Clock: new(handClock)}), "s")
	for {
		ds, err := poll(c)
		if check(t, errors.Join(err, c.Ack(ctx, ds...))); len(ds) == 0 {
			break
		}
		for _, d := range ds {
			sameMessages(t, []model.Message{d.Message}, d.ID)
			if said["acking "+d.ID] = true; said["acked "+d.ID] {
				t.Errorf("%s came again after its ack", d.ID)
			}
		}
	}
	for line := range said {
		if id, ok := strings.CutPrefix(line, "confirmed "); ok && !said["acking "+id] {
			t.Errorf("%s is lost", id)
		}
	}
}

var fixtureDir = flag.String("fixture", "", "write a directory like the one that the test opens there")

// writeFixture leaves a pack, a state file with every kind of field, and a log
// with every kind of record after it.
func writeFixture(t *testing.T, dir string) {
	live := t.TempDir()
	opts := broker.Options{Clock: new(handClock), SegmentSize: 512, MaxAttempts: 2, Backoff: -1}
	b := openDir(t, live, opts)
	c := subscribe(t, b, "s")
	publish(t, b, "held1", "held2", "dead1")
	check(t, c.Nack(ctx, expect(t, c, "held1", "dead1")[1]))
	check(t, c.Nack(ctx, expect(t, c, "dead1")...))
	for i := range 10 {
		publish(t, b, fmt.Sprint(i))
		check(t, c.Ack(ctx, expect(t, c, fmt.Sprint(i))...))
	}
	check(t, b.Close())

	opts.SegmentSize = 2048
	b = openDir(t, live, opts)
	c = subscribe(t, b, "s")
	subscribe(t, b, "late")
	subscribe(t, b, "gone")
	check(t, b.Unsubscribe(ctx, "gone"))
	publish(t, b, "acked1", "dead2")
	ds := expect(t, c, "held1", "acked1", "dead2")
	check(t, errors.Join(c.Ack(ctx, ds[1]), c.Nack(ctx, ds[2])))
	check(t, c.Nack(ctx, expect(t, c, "dead2")...))
	check(t, os.CopyFS(dir, os.DirFS(live))) // as a kill would leave it
	check(t, os.Remove(filepath.Join(dir, "lock")))
}

// Every later version must open testdata/v1. Never write it again.
func TestOpensFormatVersion1(t *testing.T) {
	if *fixtureDir != "" {
		writeFixture(t, *fixtureDir)
	}
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	b := openDir(t, dir, broker.Options{Clock: new(handClock)})
	if stats := b.Stats(); len(stats) != 2 {
		t.Fatalf("subscriptions: %+v", stats)
	}
	publish(t, b, "7", "acked1") // both in the dedup window
	expectDead(t, b, "dead1", "dead2")
	expect(t, subscribe(t, b, "late"), "acked1", "dead2")
	c := subscribe(t, b, "s")
	ds := expect(t, c, "held1")
	if ds[0].Attempt != 3 {
		t.Errorf("attempt %d, want 3", ds[0].Attempt)
	}
	check(t, c.Ack(ctx, ds...))
	expect(t, c, "held2")
}
