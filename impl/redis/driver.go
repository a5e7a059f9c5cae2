package redis

import (
	"context"
	"embed"
	"errors"
	"slices"
	"sync"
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
	forgetScript    = script("forget")
)

type driver struct {
	client goredis.UniversalClient
	sever  context.CancelFunc
	root   string
	config remote.Config
	dedup  time.Duration
	chores sync.WaitGroup
}

func (d *driver) run(ctx context.Context, s *goredis.Script, args ...any) (cmd *goredis.Cmd) {
	if err := d.onNode(ctx, func(node *goredis.Client) error {
		cmd = s.Run(ctx, node, []string{d.root}, args...)
		return cmd.Err()
	}); err != nil {
		return goredis.NewCmdResult(nil, err)
	}
	return cmd
}

// millis rounds up, so that no lease or window is shorter than was asked.
func millis(d time.Duration) int64 { return (d - 1).Milliseconds() + min(int64(d), 1) }

// waitMillis gives a wait 1 ms more, since the server's clock is read rounded down.
func waitMillis(d time.Duration) int64 { return millis(d) + min(int64(d), 1) }

func (d *driver) Publish(ctx context.Context, topic string, msgs []model.Message) error {
	return d.PublishAfter(ctx, topic, 0, msgs)
}

func (d *driver) PublishAfter(ctx context.Context, topic string, delay time.Duration, msgs []model.Message) error {
	args := append(make([]any, 0, 4+3*len(msgs)), remote.Name(topic), millis(d.dedup), waitMillis(delay), len(msgs))
	for i := range msgs {
		args = append(args, &msgs[i].ID, &msgs[i].Key, msgs[i].Payload)
	}
	for i := range msgs {
		if headers := msgs[i].Headers; len(headers) > 0 {
			args = appendHeaders(append(args, i+1, 2*len(headers)), headers)
		}
	}
	return d.run(ctx, publishScript, args...).Err()
}

// forgetIDs frees the ids of topics that have gone quiet, until ctx ends. A time
// to live would do that too, but would let a server that is short of memory evict them.
func (d *driver) forgetIDs(ctx context.Context) {
	for {
		if remote.Sleep(ctx, max(d.dedup, time.Second)); ctx.Err() != nil {
			return
		}
		d.run(ctx, forgetScript) // the next round covers a failure
	}
}

func (d *driver) Subscribe(ctx context.Context, topic, name string, _ func()) (remote.Store, error) {
	s := &store{driver: d, name: remote.Name(name), stream: d.stream(name), topic: topic}
	return s, s.create(ctx)
}

func (d *driver) stream(subscription string) string {
	return d.root + "sub:" + remote.Name(subscription)
}

// eachDead reads the subscription's dead letters a page at a time, and passes
// each to visit with its place in their stream, until that returns false.
func (d *driver) eachDead(ctx context.Context, name string, page int, visit func(m model.Message, place any) bool) error {
	var topic string
	err := d.onNode(ctx, func(node *goredis.Client) (err error) {
		topic, err = node.HGet(ctx, d.root+"subscriptions", remote.Name(name)).Result()
		return err
	})
	if errors.Is(err, goredis.Nil) {
		return remote.ErrNoSubscription
	}
	dead := d.stream(name) + ":dead"
	for from := "-"; err == nil; {
		var entries []any
		// The client's own XRange would lose the order of the fields, and any that repeat.
		err = d.onNode(ctx, func(node *goredis.Client) (err error) {
			entries, err = node.Do(ctx, "xrange", dead, from, "+", "count", page).Slice()
			return err
		})
		for _, entry := range entries {
			m, place, _ := decode(dead, entry)
			if m.Topic, from = topic, "("+text(place); !visit(m, place) {
				return nil
			}
		}
		if len(entries) < page {
			break
		}
	}
	return err
}

func (d *driver) DeadLetters(ctx context.Context, name string, limit int) (letters []model.Message, err error) {
	err = d.eachDead(ctx, name, min(limit, remote.MaxBatch), func(m model.Message, _ any) bool {
		letters = append(letters, m)
		return len(letters) < limit
	})
	return letters, err
}

func (d *driver) Revive(ctx context.Context, name string, ids map[string]bool) error {
	// Gathered first: one that died again would otherwise be met again.
	args := []any{remote.Name(name)}
	if err := d.eachDead(ctx, name, remote.MaxBatch, func(m model.Message, place any) bool {
		if ids[m.ID] {
			args = append(args, place)
		}
		return true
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
	return d.onNode(ctx, func(node *goredis.Client) error {
		keys := node.Scan(ctx, 0, d.root+"*", remote.MaxBatch).Iterator()
		found := slices.Collect(keys.Vals(ctx))
		if keys.Err() != nil {
			return keys.Err()
		}
		// With the root among them, a node that has only a part of the slot refuses.
		return node.Unlink(ctx, append(found, d.root)...).Err()
	})
}

func (d *driver) Close() error {
	d.config.CloseWithin(func() { d.client.Close() }, d.sever)
	d.chores.Wait()
	return nil
}
