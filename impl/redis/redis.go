package redis

import (
	"context"
	"time"

	"github.com/ackward-dev/ackward/impl/adapter"
	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// Guarantees are those of a server that syncs every write to its append-only
// file, and has no replica.
const Guarantees = remote.Guarantees | model.KeepsHeaders | model.Delays

const maxPayload = 64 << 20

// Options are the same for every adapter.
type Options = adapter.Options

// A Config holds what is particular to Redis. The zero value is safe.
type Config struct {
	// DedupWindow is how long an id is remembered at least. 0 means 2 minutes.
	DedupWindow time.Duration
}

// Open connects to a server or cluster at a URL such as
// redis://user:password@host:6379/0, or rediss:// for TLS. Several nodes of a
// cluster may be named, with commas between them.
func Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return Config{}.Open(ctx, url, o)
}

// Open is like [Open], with the settings of c.
func (c Config) Open(ctx context.Context, url string, o Options) (adapter.Broker, error) {
	return remote.Open(ctx, "Redis", url, []string{"redis", "rediss"}, o, c.open)
}

func (c Config) open(ctx context.Context, addr remote.Address, config remote.Config) (_ *remote.Broker, err error) {
	dedup, err := remote.DedupWindow(c.DedupWindow)
	if err != nil {
		return nil, err
	}
	life, sever := context.WithCancel(context.Background())
	config.Dial = remote.Scoped(life, config.Dial)
	client, err := connect(ctx, addr, config)
	if err != nil {
		sever()
		return nil, err
	}
	// The braces put all keys in one slot of a cluster, as scripts need.
	d := &driver{
		client: client, sever: sever, root: "ackward:{" + config.Prefix + "}:",
		config: config, dedup: dedup,
	}
	g, err := d.inspect(ctx)
	if err != nil {
		d.Close()
		return nil, err
	}
	d.chores.Go(func() { d.forgetIDs(life) })
	return remote.New(d, config, g, maxPayload), nil
}
