package broker_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

var backlog = flag.Int("backlog", 0, "run TestLargeBacklog with so many messages of 1 KB")

// peakResident is in MB.
func peakResident(t *testing.T) int {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Skip("needs Linux to read the peak of resident memory")
	}
	kb, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	check(t, err)
	return kb * 1024 / 1e6
}

// TestLargeBacklog measures memory and reopening on the real disk. It includes
// the worst case for memory: every message is blocked behind a held one.
func TestLargeBacklog(t *testing.T) {
	if *backlog == 0 {
		t.Skip("set -backlog 10000000, with 11 GB of disk to spare")
	}
	const batch = 1000
	dir, opts, start := t.TempDir(), broker.Options{Clock: new(handClock)}, time.Now()
	stage := func(name string) {
		t.Logf("%-20s %8.3f s, peak resident %d MB", name, time.Since(start).Seconds(), peakResident(t))
		if peakResident(t) >= 1000 {
			t.Error("that is 1 GB or more")
		}
		start = time.Now()
	}
	b := openDir(t, dir, opts)
	reopen := func(name string) model.Consumer {
		check(t, b.Close())
		debug.FreeOSMemory() // as in a new process
		start = time.Now()
		b = openDir(t, dir, opts)
		stage(name)
		return subscribe(t, b, "s")
	}

	subscribe(t, b, "s")
	msgs := make([]model.Message, batch)
	for n := 0; n < *backlog; n += batch {
		for i := range msgs {
			msgs[i] = model.Message{ID: fmt.Sprint("m", n+i), Topic: "t", Key: fmt.Sprint("k", i), Payload: make([]byte, 1024)}
		}
		check(t, b.Publish(ctx, msgs...))
	}
	stage("publish")

	c, into := reopen("reopen"), make([]model.Delivery, 2*batch)
	for range 2 {
		_, _ = c.Receive(ctx, into) // the second finds nothing, and looks everywhere
	}
	stage("block every key")

	c = reopen("reopen, all blocked")
	for n := 0; n < *backlog; {
		got, err := c.Receive(ctx, into)
		check(t, err)
		for _, d := range into[:got] {
			if d.ID != fmt.Sprint("m", n) {
				t.Fatalf("message %d is %s", n, d.ID)
			}
			n++
		}
		check(t, c.Ack(ctx, into[:got]...))
	}
	stage("drain")
	reopen("reopen, drained")

	var size int64
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, e := range entries {
		info, err := e.Info()
		check(t, err)
		size += info.Size()
	}
	if t.Logf("left on disk: %d MB", size/1e6); size > 64<<20 {
		t.Error("the space did not come back")
	}
}
