package contract

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/internal/catalog"
)

const password = "hunter2"

// urlWith returns the server's URL with another host and, if user is set, a password.
func (r *rig) urlWith(host, user string) string {
	u, err := url.Parse(r.target.Server().DirectURL())
	r.ok(err)
	if u.Host = host; user != "" {
		u.User = url.UserPassword(user, password)
	}
	return u.String()
}

func (r *rig) host() string {
	u, err := url.Parse(r.target.Server().DirectURL())
	r.ok(err)
	return u.Host
}

// fails checks that a target does not start, says why, and keeps the password to itself.
func fails(t *testing.T, c catalog.Config, want string) {
	t.Helper()
	target, err := catalog.Start(t.Context(), patient(c))
	if err == nil {
		target.Close()
	}
	if text := fmt.Sprint(err); err == nil || !strings.Contains(text, want) || strings.Contains(text, password) {
		t.Errorf("got %v, want an error with %q and no password", err, want)
	}
}

func absentServer(r *rig) {
	// This one accepts connections and never says a word.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	defer silent.Close()
	host := silent.Addr().String()
	fails(r.T, catalog.Config{Broker: r.name, URL: r.urlWith(host, "me"), AdapterSettings: map[string]string{"connect-timeout": "200ms"}}, host)

	switch r.name {
	case "rabbitmq":
		fails(r.T, catalog.Config{Broker: r.name, URL: r.urlWith(r.host(), "guest")}, "username or password")
	case "postgres":
		fails(r.T, catalog.Config{Broker: r.name, URL: r.urlWith(r.host(), "me")}, `role "me"`)
		fails(r.T, catalog.Config{Broker: r.name, URL: r.urlWith(r.host(), "") + "&connect_timeout=x&password=" + password}, "connect_timeout")
	case "kafka":
		fails(r.T, catalog.Config{Broker: r.name, URL: r.urlWith(r.host(), "me")}, "SASL")
	}
}

func TestRedisPassword(t *testing.T) {
	addr := strings.TrimPrefix(server.ForTest(t, server.Config{Kind: server.Redis, Settings: map[string]string{"requirepass": "right"}}).DirectURL(), "redis://")
	fails(t, catalog.Config{Broker: "redis", URL: "redis://:" + password + "@" + addr}, "WRONGPASS")
	start(t, catalog.Config{Broker: "redis", URL: "redis://:right@" + addr})
}

// secure reaches the server through a relay that speaks TLS.
func secure(r *rig) {
	if r.name == "jetstream" || r.name == "kafka" {
		return // one starts in plain text, and the other sends clients past the relay
	}
	source := httptest.NewTLSServer(nil) // for its certificate
	source.Close()
	ca := filepath.Join(r.TempDir(), "ca.pem")
	r.ok(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}), 0o600))
	front, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: source.TLS.Certificates})
	r.ok(err)
	var relays sync.WaitGroup
	pour := func(to, from net.Conn) {
		relays.Go(func() {
			_, _ = io.Copy(to, from)
			to.Close()
		})
	}
	host := r.host()
	relays.Go(func() {
		for client, err := front.Accept(); err == nil; client, err = front.Accept() {
			if back, err := net.Dial("tcp", host); err == nil {
				pour(back, client)
				pour(client, back)
			}
		}
	})
	r.Cleanup(func() {
		front.Close()
		relays.Wait()
	})

	c := catalog.Config{Broker: r.name, URL: strings.NewReplacer(
		"redis:", "rediss:", "amqp:", "amqps:", "sslmode=disable", "sslmode=verify-full&sslnegotiation=direct",
	).Replace(r.urlWith(front.Addr().String(), ""))}
	fails(r.T, c, "certificate")
	c.AdapterSettings = map[string]string{"tls-ca": ca}
	own := *r
	own.target = start(r.T, c)
	b := own.open()
	consumer := r.subscribe(b, "t", "s")
	r.publish(b, "k", "a")
	r.expect(consumer, "a")
}
