package redis

import (
	"context"
	"embed"
	"errors"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

//go:embed lua
var sources embed.FS

func script(name string) *goredis.Script {
	common, commonErr := sources.ReadFile("lua/common.lua")
	body, err := sources.ReadFile("lua/" + name + ".lua")
	if err := errors.Join(commonErr, err); err != nil {
		panic(err)
	}
	return goredis.NewScript(string(common) + string(body))
}

var (
	subscribeScript = script("subscribe")
	publishScript   = script("publish")
	takeScript      = script("take")
	settleScript    = script("settle")
	recallScript    = script("recall")
	reviveScript    = script("revive")
)

type driver struct {
	client goredis.UniversalClient
	sever  context.CancelFunc
	root   string
	config remote.Config
	dedup  time.Duration
}

func (d *driver) run(ctx context.Context, s *goredis.Script, args ...any) *goredis.Cmd {
	return s.Run(ctx, d.client, []string{d.root}, args...)
}

// millis rounds up, so that no lease or window is shorter than was asked.
func millis(d time.Duration) int64 { return (d - 1).Milliseconds() + min(int64(d), 1) }

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	args := append(make([]any, 0, 2+3*len(msgs)), remote.Name(topic), millis(d.dedup))
	for i := range msgs {
		args = append(args, &msgs[i].ID, &msgs[i].Key, msgs[i].Payload)
	}
	return d.run(ctx, publishScript, args...).Err()
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, _ func()) (remote.Store, error) {
	s := &store{driver: d, name: remote.Name(name), topic: topic}
	return s, s.create(ctx)
}

// eachDead passes the subscription's dead letters to visit, a page at a time,
// until that returns false or an error.
func (d *driver) eachDead(ctx context.Context, name string, page int, visit func(topic string, entries []goredis.XMessage) (bool, error)) error {
	name = remote.Name(name)
	topic, err := d.client.HGet(ctx, d.root+"subscriptions", name).Result()
	if errors.Is(err, goredis.Nil) {
		return remote.ErrNoSubscription
	}
	for from, more := "-", true; err == nil && more; {
		var entries []goredis.XMessage
		entries, err = d.client.XRangeN(ctx, d.root+"sub:"+name+":dead", from, "+", int64(page)).Result()
		if len(entries) == 0 {
			break
		}
		from = "(" + entries[len(entries)-1].ID
		more, err = visit(topic, entries)
	}
	return err
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) (letters []model.Message, err error) {
	err = d.eachDead(ctx, name, min(limit, remote.MaxBatch), func(topic string, entries []goredis.XMessage) (bool, error) {
		for _, e := range entries[:min(len(entries), limit-len(letters))] {
			letters = append(letters, model.Message{
				ID: text(e.Values["id"]), Topic: topic, Key: text(e.Values["key"]), Payload: []byte(text(e.Values["payload"])),
			})
		}
		return len(letters) < limit, nil
	})
	return letters, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	// Gathered first: one that died again would otherwise be met again.
	args := []any{remote.Name(name)}
	if err := d.eachDead(ctx, name, remote.MaxBatch, func(_ string, entries []goredis.XMessage) (bool, error) {
		for _, e := range entries {
			if ids[text(e.Values["id"])] {
				args = append(args, e.ID)
			}
		}
		return true, nil
	}); err != nil {
		return err
	}
	return d.run(ctx, reviveScript, args...).Err()
}

func (d *driver) Announce(ctx context.Context, topic string) error {
	return d.client.Publish(ctx, d.root+"news", topic).Err()
}

func (d *driver) Listen(ctx context.Context, heard func(topic string)) error {
	listener := d.client.Subscribe(ctx, d.root+"news")
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		m, err := listener.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		heard(m.Payload)
	}
}

func (d *driver) Drop(ctx context.Context) error {
	node, err := d.node(ctx)
	if err != nil {
		return err
	}
	keys := node.Scan(ctx, 0, d.root+"*", remote.MaxBatch).Iterator()
	found := slices.Collect(keys.Vals(ctx))
	if keys.Err() != nil || len(found) == 0 {
		return keys.Err()
	}
	return node.Unlink(ctx, found...).Err()
}

func (d *driver) Close() error {
	d.config.CloseWithin(func() { d.client.Close() }, d.sever)
	return nil
}

func text(v any) string {
	s, _ := v.(string)
	return s
}
