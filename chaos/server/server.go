package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/chaos/proxy"
)

// A Kind names a server program.
type Kind string

// The servers that [Start] knows.
const (
	JetStream Kind = "jetstream"
	RabbitMQ  Kind = "rabbitmq"
	Redis     Kind = "redis"
	Kafka     Kind = "kafka"
	Postgres  Kind = "postgres"
)

// ErrNotInstalled is wrapped by the error of a [Start] whose program is missing.
var ErrNotInstalled = errors.New("not installed")

// Config says which server to start, and how.
type Config struct {
	Kind Kind
	// Settings go into the server's own configuration under its own names,
	// such as "appendfsync" or "log.flush.interval.messages"; for NATS, into
	// its jetstream block. They override the defaults, under which a server
	// syncs to disk before it confirms. Those that choose addresses and
	// folders are refused.
	Settings map[string]string
	// Dir is where the temporary folder is made. Empty means [os.TempDir].
	Dir string
}

// A Server is a running server, and a [chaos.Server]. It is safe for concurrent use.
type Server struct {
	kind     Kind
	recipe   recipe
	dir      string
	addr     string
	proxied  string
	proxy    *proxy.Proxy
	watchdog *watchdog
	plan     plan
	locks    []io.Closer // on its ports

	mu       sync.Mutex // held while the processes change
	main     *process
	sidekick *process
	closed   bool
}

// Start starts a server and returns once it answers. ctx bounds only the wait.
func Start(ctx context.Context, c Config) (*Server, error) {
	r, ok := recipes[c.Kind]
	if !ok {
		return nil, fmt.Errorf("unknown server %q: choose from %q", c.Kind, slices.Sorted(maps.Keys(recipes)))
	}
	s := &Server{kind: c.Kind, recipe: r, proxy: proxy.New()}
	if err := s.start(ctx, c); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", c.Kind, err), s.Close())
	}
	return s, nil
}

// ForTest starts a server that is closed when t ends. If the program is not
// installed it skips t, unless the environment variable CI is set.
func ForTest(t testing.TB, c Config) *Server {
	t.Helper()
	s, err := Start(t.Context(), c)
	if (errors.Is(err, ErrNotInstalled) || errors.Is(err, errors.ErrUnsupported)) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *Server) start(ctx context.Context, c Config) error {
	settings, err := s.recipe.merge(c.Settings)
	if err != nil {
		return err
	}
	parent, err := filepath.Abs(cmp.Or(c.Dir, os.TempDir()))
	if err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(parent, "ackward-"+string(s.kind)+"-"); err != nil {
		return err
	}
	if s.watchdog, err = watch(s.dir); err != nil {
		return err
	}
	at := site{dir: s.dir, settings: settings}
	if at.ports, err = s.reservePorts(); err != nil {
		return err
	}
	s.addr = loopback(at.ports[0])
	target := s.addr
	if s.recipe.advertises {
		target = loopback(at.ports[1])
	}
	if s.proxied, err = s.proxy.Listen(target); err != nil {
		return err
	}
	at.proxy = s.proxied
	if s.plan, err = s.recipe.plan(at); errors.Is(err, ErrNotInstalled) {
		return fmt.Errorf("%w: run scripts/install-servers.sh %s", err, s.kind)
	} else if err != nil {
		return err
	}
	return s.firstBoot(ctx)
}

// URL is where clients connect: through the proxy, so that faults reach them.
func (s *Server) URL() string { return fmt.Sprintf(s.recipe.url, s.proxied) }

// DirectURL is like [Server.URL] without the proxy and its cost.
func (s *Server) DirectURL() string { return fmt.Sprintf(s.recipe.url, s.addr) }

// Log returns what the server has printed, over all its restarts. After
// [Server.Close] it returns nothing.
func (s *Server) Log() []byte {
	log, _ := os.ReadFile(s.logFile())
	return log
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "server.log") }

// Version is the version that the server logged, or empty if it logged none.
func (s *Server) Version() string {
	if m := s.recipe.version.FindSubmatch(s.Log()); m != nil {
		return string(m[1])
	}
	return ""
}

// Close stops the server and removes its folder. It may be called again.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	s.proxy.Close()
	err := errors.Join(s.main.stop(), s.sidekick.stop())
	for _, lock := range s.locks {
		lock.Close()
	}
	if s.watchdog != nil {
		return errors.Join(err, s.watchdog.release())
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func loopback(port string) string { return net.JoinHostPort("127.0.0.1", port) }

// reservePorts picks below the range that the kernel hands out, where no
// outgoing connection can take a port while its server is down. Other private
// servers could, so each also holds the UDP port of the same number, as a lock.
func (s *Server) reservePorts() (ports [3]string, err error) {
	for range 200 {
		port := strconv.Itoa(12000 + rand.N(20000))
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", loopback(port)); err != nil {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", loopback(port)); err != nil {
			lock.Close()
			continue
		}
		l.Close()
		ports[len(s.locks)] = port
		if s.locks = append(s.locks, lock); len(s.locks) == len(ports) {
			return ports, nil
		}
	}
	return ports, fmt.Errorf("find a free port: %w", err)
}

// lastLines returns the end of log, where a server says why it gave up.
func lastLines(log []byte) string {
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "\tat ") // a Java stack frame
	})
	return "  " + strings.Join(lines[max(0, len(lines)-12):], "\n  ")
}
