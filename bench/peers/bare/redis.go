package bare

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// RedisStreams is Redis at its fastest: pipelined XADD, XREADGROUP and XACK,
// with no dedup, no order among consumers, and nothing ever trimmed.
func RedisStreams(ctx context.Context, url, name string) (Queue, error) {
	return openStream(ctx, url, name)
}

type stream struct {
	client *redis.Client
	name   string
}

func openStream(ctx context.Context, url, name string) (*stream, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	options.PoolSize, options.MaxRetries, options.Protocol = 128, -1, 2
	s := &stream{redis.NewClient(options), name}
	if err := s.client.XGroupCreateMkStream(ctx, name, "g", "$").Err(); err != nil {
		return nil, errors.Join(err, s.client.Close())
	}
	return s, nil
}

func (s *stream) send(ctx context.Context, msgs []message) error {
	pipe := s.client.Pipeline()
	if len(msgs) > 1 {
		// Redis reads a long pipeline in pieces, and syncs after each. It runs a
		// transaction whole, for one sync.
		pipe = s.client.TxPipeline()
	}
	for _, m := range msgs {
		// One field is less to parse and store than three.
		pipe.Do(ctx, "XADD", s.name, "*", "", m.id+m.key+string(m.payload))
	}
	_, err := pipe.Exec(ctx)
	return err
}

// consume spends as few syncs as it can: it lets messages gather, and sends
// each ack with the next read.
func (s *stream) consume(ctx context.Context, acked func(int)) error {
	const count, gather = 4096, 5 * time.Millisecond
	ack := []any{"XACK", s.name, "g"}
	for ctx.Err() == nil {
		pipe, ids := s.client.Pipeline(), len(ack)-3
		if ids > 0 {
			pipe.Do(ctx, ack...)
		}
		read := pipe.Do(ctx, "XREADGROUP", "GROUP", "g", "c", "COUNT", count, "STREAMS", s.name, ">")
		if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		acked(ids)
		ack = ack[:3]
		if streams, ok := read.Val().([]any); ok {
			for _, entry := range streams[0].([]any)[1].([]any) {
				ack = append(ack, entry.([]any)[0])
			}
		}
		if len(ack) < count/2 {
			sleep(ctx, gather)
		}
	}
	return ctx.Err()
}

func (s *stream) drop(ctx context.Context) error {
	return errors.Join(s.client.Unlink(ctx, s.name, s.name+":seen").Err(), s.client.Close())
}

// Redis adds to [RedisStreams] what the adapter guarantees: dedup by id, stale
// acks refused, space given back, and order among competing consumers. It gets
// order the cheap way, with one batch out at a time, so one stuck message would
// hold up every key.
func Redis(ctx context.Context, url, name string) (Queue, error) {
	s, err := openStream(ctx, url, name)
	return &guardedStream{s, make(bell, 1)}, err
}

type guardedStream struct {
	*stream
	more bell
}

var (
	addNew = redis.NewScript(`
		local ARGV, call, ids = ARGV, redis.call, {}
		for i = 1, #ARGV / 3 do ids[i] = ARGV[3 * i - 2] end
		local seen = call('SMISMEMBER', KEYS[2], unpack(ids))
		call('SADD', KEYS[2], unpack(ids))
		for i = 1, #ids do
			if seen[i] == 0 then
				call('XADD', KEYS[1], '*', 'i', ids[i], 'k', ARGV[3 * i - 1], 'p', ARGV[3 * i])
			end
		end
		return 0`)
	readAlone = redis.NewScript(`
		if redis.call('XPENDING', KEYS[1], 'g')[1] > 0 then return {} end
		local read = redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', ARGV[1], 'STREAMS', KEYS[1], '>')
		return read and read[1][2] or {}`)
	ackOwn = redis.NewScript(`
		local owners = redis.call('XPENDING', KEYS[1], 'g')[4]
		if #owners ~= 1 or owners[1][1] ~= 'c' then return redis.error_reply('stale') end
		redis.call('XACK', KEYS[1], 'g', unpack(ARGV))
		return redis.call('XTRIM', KEYS[1], 'MINID', '~', ARGV[#ARGV])`)
)

func (s *guardedStream) send(ctx context.Context, msgs []message) error {
	args := make([]any, 0, 3*len(msgs))
	for i := range msgs {
		args = append(args, &msgs[i].id, &msgs[i].key, msgs[i].payload)
	}
	defer s.more.ring()
	return addNew.Run(ctx, s.client, []string{s.name, s.name + ":seen"}, args...).Err()
}

func (s *guardedStream) consume(ctx context.Context, acked func(int)) error {
	for {
		entries, err := readAlone.Run(ctx, s.client, []string{s.name}, receiveSize).Slice()
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			s.more.wait(ctx)
			continue
		}
		for i, entry := range entries {
			entries[i] = entry.([]any)[0]
		}
		if err := ackOwn.Run(ctx, s.client, []string{s.name}, entries...).Err(); err != nil {
			return err
		}
		acked(len(entries))
	}
}
