//go:build unix

package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos"
)

// scratch returns a folder that the user nobody can reach too.
func scratch(t *testing.T) string {
	dir, err := os.MkdirTemp("", "ackward-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// The adapters' tests put RabbitMQ and Kafka through the same, at more cost.
func TestLife(t *testing.T) {
	for _, kind := range []Kind{JetStream, Redis, Postgres} {
		t.Run(string(kind), func(t *testing.T) {
			dir := scratch(t)
			s := ForTest(t, Config{Kind: kind, Dir: dir})
			if s.Version() == "" {
				t.Errorf("no version in the log:\n%s", s.Log())
			}
			if err := s.onMain((*process).pause); err != nil {
				t.Fatal(err)
			}
			for silent := false; !silent; { // a signal takes a moment
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				silent = !s.answers(ctx)
				cancel()
			}
			for _, f := range []chaos.Fault{chaos.BrokerPause, chaos.BrokerCrash} {
				before := s.main
				if err := errors.Join(s.Inject(t.Context(), f, time.Millisecond), s.Restart(t.Context())); err != nil {
					t.Fatal(err)
				}
				if restarted := s.main != before; restarted != (f == chaos.BrokerCrash) {
					t.Errorf("after %s: restarted is %t", f, restarted)
				}
			}
			if err := s.Close(); err != nil || !isEmpty(dir) || listens(s.addr) {
				t.Errorf("Close returned %v, or left something behind", err)
			}
		})
	}
}

func TestBadSettings(t *testing.T) {
	dir := scratch(t)
	for want, c := range map[string]Config{
		"unknown server":    {Kind: "mysql"},
		"stays on loopback": {Kind: Redis, Settings: map[string]string{"BIND": "127.0.0.2"}},
		"its own folder":    {Kind: Kafka, Settings: map[string]string{"log.dirs": dir}},
		"not the name":      {Kind: Postgres, Settings: map[string]string{"-D": dir}},
		"control character": {Kind: Redis, Settings: map[string]string{"save": "1 1\nport 1"}},
	} {
		c.Dir = dir
		if _, err := Start(t.Context(), c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ForTest(t, Config{Kind: Redis})
	_, err := Start(t.Context(), Config{Kind: Redis, Dir: dir, Settings: map[string]string{"appendfsync": "seldom"}})
	if !strings.Contains(fmt.Sprint(err), "seldom") || !isEmpty(dir) {
		t.Errorf("got %v, want the server's complaint and no folder", err)
	}
}

func TestNotInstalled(t *testing.T) {
	t.Setenv("PATH", scratch(t))
	t.Setenv("HOME", scratch(t))
	if _, err := program("redis-server"); err == nil {
		t.Skip("Redis is installed where PATH does not hide it")
	}
	_, err := Start(t.Context(), Config{Kind: Redis})
	if !errors.Is(err, ErrNotInstalled) || !strings.HasSuffix(err.Error(), "run scripts/install-servers.sh redis") {
		t.Errorf("got %q", err)
	}
}

// TestKilledParent kills a copy of this test whose server is paused.
func TestKilledParent(t *testing.T) {
	if dir := os.Getenv("ACKWARD_TEST_PARENT"); dir != "" {
		s := ForTest(t, Config{Kind: Postgres, Dir: dir})
		if err := s.onMain((*process).pause); err != nil {
			t.Fatal(err)
		}
		fmt.Println(s.addr)
		time.Sleep(time.Minute)
		return
	}
	ForTest(t, Config{Kind: Postgres}).Close()
	dir := scratch(t)
	parent := exec.Command(os.Args[0], "-test.run=^TestKilledParent$")
	parent.Env = append(os.Environ(), "ACKWARD_TEST_PARENT="+dir)
	out, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	addr, _ := bufio.NewReader(out).ReadString('\n')
	addr = strings.TrimSpace(addr)
	if !listens(addr) {
		t.Errorf("no server at %q", addr)
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()
	for deadline := time.Now().Add(time.Minute); !isEmpty(dir) || listens(addr); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server or its folder outlived the parent")
		}
	}
}
