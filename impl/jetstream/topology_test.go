package jetstream_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/internal/adaptertest"
	"github.com/ackward-dev/ackward/impl/jetstream"
)

// configured returns a server that has been started again with config.
func configured(r adaptertest.Rig, config string) *server.Server {
	parent := r.TempDir()
	srv := stock(r.T, parent)
	r.OK(srv.Kill())
	r.OK(os.WriteFile(r.Must(filepath.Glob(filepath.Join(parent, "*", "nats.conf")))[0], []byte(config), 0o600))
	r.OK(srv.Restart(r.Ctx))
	return srv
}

// logged waits for a line of the server's log, and returns its submatches.
func logged(r adaptertest.Rig, srv *server.Server, pattern string) (match []string) {
	r.Until("the server logs "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(string(srv.Log()))
		return match != nil
	})
	return match
}

func TestLeafNodes(t *testing.T) {
	t.Parallel()
	top := adaptertest.New(t)
	hub := configured(top, `jetstream { domain: hub }, leafnodes { host: 127.0.0.1, port: -1 }`)
	address := logged(top, hub, `leafnode connections on (\S+)`)[1]
	// A leaf node tells its clients that it is in a cluster of its own name.
	leaf := configured(top, fmt.Sprintf(`server_name: edge, jetstream { domain: leaf }, leafnodes { remotes: [{ url: "nats://%s" }] }`, address))
	logged(top, leaf, `JetStream using domains`)

	for domain, home := range map[string]*server.Server{"": leaf, "hub": hub} {
		t.Run("domain "+domain, func(t *testing.T) {
			r := newRig(t, home.DirectURL())
			b := r.Opened(jetstream.Config{Domain: domain}.Open(r.Ctx, leaf.DirectURL(), r.options()))
			c := r.Subscribe(b)
			r.Until("a publish is confirmed", func() bool { return b.Publish(r.Ctx, adaptertest.Numbered(1)...) == nil })
			r.OK(c.Nack(r.Ctx, r.Expect(c, "0")))
			r.OK(b.Revive(r.Ctx, "s", "0"))
			r.OK(c.Ack(r.Ctx, r.Expect(c, "0")))
			r.Must(r.js.Stream(r.Ctx, r.stream()))
		})
	}
}
