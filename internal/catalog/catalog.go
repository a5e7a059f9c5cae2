// Package catalog turns a broker's name and settings into something to verify
// or measure: it starts the server, if there is one, and opens brokers on it.
package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/proxy"
	"github.com/ackward-dev/ackward/chaos/server"
	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/model"
)

// Names lists the brokers.
func Names() []string {
	names := make([]string, len(table))
	for i, e := range table {
		names[i] = e.name
	}
	return names
}

// Config chooses a broker.
type Config struct {
	Broker string
	// URL names someone's own server. Empty starts a private one.
	URL string
	// Dir is where temporary folders are made. Empty means [os.TempDir].
	Dir string
	// ServerSettings are a private server's [server.Config.Settings].
	ServerSettings map[string]string
	// AdapterSettings set options of the adapter, such as "prefetch".
	AdapterSettings map[string]string
	// Direct leaves the proxy out, and with it the faults of the network.
	Direct bool
}

// A Setup is what one broker is opened with. Zero values mean its defaults.
type Setup struct {
	// Prefix names the data. Brokers with the same prefix share it.
	Prefix      string
	Lease       time.Duration
	MaxAttempts int
}

// A Target is a broker that is ready to be opened.
type Target struct {
	entry
	config   Config
	open     opener
	place    place
	server   *server.Server
	proxy    *proxy.Proxy
	declared model.Guarantees
}

// Start starts the server, or reaches the one at the URL, and tries the
// settings out. The caller must close the Target.
func Start(ctx context.Context, c Config) (*Target, error) {
	at := slices.IndexFunc(table, func(e entry) bool { return e.name == c.Broker })
	if at < 0 {
		return nil, fmt.Errorf("unknown broker %q: choose from %s", c.Broker, strings.Join(Names(), ", "))
	}
	t := &Target{entry: table[at], config: c}
	if err := t.start(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Target) start(ctx context.Context) (err error) {
	c := t.config
	if t.open, err = t.configure(c.AdapterSettings, &t.place); err != nil {
		return err
	}
	switch {
	case t.Embedded() && (c.URL != "" || len(c.ServerSettings) > 0):
		return fmt.Errorf("the broker %s runs in this process, so it takes no URL and no server settings", t.name)
	case t.Embedded():
		if t.place.dir, err = os.MkdirTemp(c.Dir, "ackward-"+t.name+"-"); err != nil {
			return err
		}
	case c.URL != "" && len(c.ServerSettings) > 0:
		return errors.New("server settings are for a private server: the one at a URL is never changed")
	case c.URL != "":
		if t.place.url = c.URL; !c.Direct {
			t.proxy = proxy.New()
			t.place.dial = t.proxy.Dial
		}
	default:
		if t.server, err = server.Start(ctx, server.Config{Kind: t.kind, Settings: c.ServerSettings, Dir: c.Dir}); err != nil {
			return err
		}
		t.place.patience = time.Minute // it is there, however busy the machine
		if t.place.url = t.server.URL(); c.Direct {
			t.place.url = t.server.DirectURL()
		}
	}
	return t.try(ctx)
}

// FreshPrefix returns a prefix that nobody else uses.
func FreshPrefix() string { return "run-" + strings.ToLower(rand.Text()[:12]) }

// try opens a broker, to fail early and to learn what it declares.
func (t *Target) try(ctx context.Context) error {
	b, err := t.Open(ctx, Setup{Prefix: FreshPrefix()})
	if err != nil {
		return err
	}
	defer b.Close()
	t.declared = b.(interface{ Guarantees() model.Guarantees }).Guarantees() & (t.safe | model.SurvivesPowerLoss)
	if t.Embedded() {
		return nil
	}
	if t.server != nil && t.syncs != nil && t.declared.Has(model.SurvivesKill) && t.syncs(t.config.ServerSettings) {
		t.declared |= model.SurvivesPowerLoss
	}
	return b.(adapter.Broker).Drop(context.WithoutCancel(ctx))
}

// openGrace is how long an Open may go on after an interruption. Cut short, it
// may have created something on the server, and returns no broker to remove it with.
const openGrace = 2 * time.Second

// Open opens a broker, which is an [adapter.Broker] unless the target is embedded.
func (t *Target) Open(ctx context.Context, s Setup) (model.Broker, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	opening, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(openGrace, cancel) })()
	b, err := t.open(opening, t.place, s)
	if err != nil {
		return nil, err // and not a typed nil
	}
	return b, nil
}

// Guarantees are those of the broker's safe configuration. Judged by them, an
// unsafe one is found violated.
func (t *Target) Guarantees() model.Guarantees { return t.safe }

// Declared are the guarantees of this configuration.
func (t *Target) Declared() model.Guarantees { return t.declared }

// Durability says in a few words what a confirmed publish has reached.
func (t *Target) Durability() string {
	switch {
	case t.declared.Has(model.SurvivesPowerLoss):
		return "synced to disk before each confirm"
	case t.declared.Has(model.SurvivesKill):
		return "written before each confirm, but not known to be synced"
	case t.Embedded():
		return "in memory only"
	}
	return "not known to be written when confirmed"
}

// Embedded reports whether the broker runs in this process.
func (t *Target) Embedded() bool { return t.kind == "" }

// URL is what brokers connect to. It may hold a password: never print it.
func (t *Target) URL() string { return t.place.url }

// Server returns the private server, or nil if there is none.
func (t *Target) Server() *server.Server { return t.server }

// Chaos returns what can be disturbed: a private server, or only the network
// in front of someone's own. It is nil for an embedded or direct target.
func (t *Target) Chaos() chaos.Server {
	switch {
	case t.proxy != nil:
		return t.proxy
	case t.server != nil && !t.config.Direct:
		return t.server
	}
	return nil
}

// Version is the private server's version, or empty.
func (t *Target) Version() string {
	if t.server == nil {
		return ""
	}
	return t.server.Version()
}

// Title names the product, such as "Redis".
func (t *Target) Title() string { return cmp.Or(t.title, t.name) }

// Close stops the private server and removes its folder. Close brokers first.
func (t *Target) Close() error {
	switch {
	case t.server != nil:
		return t.server.Close()
	case t.proxy != nil:
		return t.proxy.Close()
	}
	return os.RemoveAll(t.place.dir)
}
