package unseen

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// consume runs a consumer loop, and leaves it to f to settle each delivery.
func consume(env *props.Env, topic, subscription string, f func(context.Context, model.Consumer, model.Delivery)) {
	consumer, err := env.Broker.Subscribe(env.Context, topic, subscription)
	if err != nil {
		panic(err)
	}
	env.Go(subscription, func(ctx context.Context) error {
		defer func() { _ = consumer.Close() }()
		for into := make([]model.Delivery, 1); ; {
			if _, err := consumer.Receive(ctx, into); ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			f(ctx, consumer, into[0])
		}
	})
}

// meterLoop stores meter readings from a loop of its own.
func meterLoop(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE lukemat (tunnus TEXT PRIMARY KEY, mittari TEXT, kwh TEXT, saapui REAL)`},
		Start: func(env *props.Env) {
			store := env.Track("meters", func(ctx context.Context, m model.Message) error {
				seconds := float64(time.Now().UnixMicro()) / 1e6
				return exec(ctx, env.DB, `INSERT OR REPLACE INTO lukemat VALUES (?, ?, ?, ?)`, m.ID, m.Key, string(m.Payload), seconds)
			})
			consume(env, "readings", "meters", func(ctx context.Context, c model.Consumer, d model.Delivery) {
				if broken {
					_ = c.Ack(ctx, d)
				}
				if err := store(ctx, d.Message); err != nil {
					_ = c.Nack(ctx, d)
				} else if !broken {
					_ = c.Ack(ctx, d)
				}
			})
		},
		Input:   props.Messages("readings", message("r-1", "m-1", "1042,7"), message("r-2", "m-2", "88,1")),
		Observe: props.Tables("lukemat"),
	}
}

// republish orders a label, and retries by publishing the message again with a count.
func republish(broken bool) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			env.Subscribe("labels", "printer", func(ctx context.Context, m model.Message) error {
				origin, retried := m.Headers["x-original-id"]
				if !retried {
					origin = m.ID
				}
				key := origin
				if broken {
					key = m.ID
				}
				err := post(ctx, env, "https://carrier.example/labels", key, m.Payload)
				count, _ := strconv.Atoi(m.Headers["x-retry-count"])
				if err == nil || count >= 4 {
					return err
				}
				m.ID = fmt.Sprintf("%s.r%d", origin, count+1)
				m.Headers = map[string]string{"x-original-id": origin, "x-retry-count": strconv.Itoa(count + 1)}
				return env.Broker.(model.Delayer).PublishAfter(ctx, time.Second<<count+rand.N(500*time.Millisecond), m)
			})
		},
		Input:     props.Messages("labels", message("lb-1", "parcel-3", `{"parcel":"parcel-3","grams":740}`)),
		Broker:    props.Queue{Unordered: true},
		Receivers: map[string]props.Receiver{"carrier.example": {}},
	}
}

// retryTopic prolongs a warranty, and moves what fails to a topic of retries.
func retryTopic(broken bool) props.Service {
	prolong := func(ctx context.Context, tx *sql.Tx, m model.Message) error {
		return exec(ctx, tx, `INSERT INTO garanzie VALUES (?, date('now', '+1 year'))
			ON CONFLICT DO UPDATE SET scadenza = date(scadenza, '+1 year')`, m.Key)
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE garanzie (matricola TEXT PRIMARY KEY, scadenza TEXT);` + inbox.Schema()},
		Start: func(env *props.Env) {
			apply := inbox.New(env.DB, inbox.Options{}).Handler("warranty", prolong)
			env.Subscribe("plans", "warranty", func(ctx context.Context, m model.Message) error {
				if apply(ctx, m) == nil {
					return nil
				}
				return env.Broker.Publish(ctx, model.Message{
					ID: m.ID + "-retry", Topic: "plans.retry", Key: m.Key, Payload: m.Payload,
					Headers: map[string]string{"origin": m.ID, "failed-at": time.Now().Format(time.RFC1123Z)},
				})
			})
			env.Subscribe("plans.retry", "warranty-retry", func(ctx context.Context, m model.Message) error {
				if broken {
					return transact(ctx, env.DB, func(tx *sql.Tx) error { return prolong(ctx, tx, m) })
				}
				m.ID = m.Headers["origin"]
				return apply(ctx, m)
			})
		},
		Input:   props.Messages("plans", message("pl-1", "SN-5521", "care+")),
		Observe: props.Tables("garanzie"),
	}
}

// parkingLoop tries each message twice, and then parks it for an operator.
func parkingLoop(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE returns (event TEXT PRIMARY KEY, rma TEXT, reason TEXT)`},
		Start: func(env *props.Env) {
			open := env.Track("returns", func(ctx context.Context, m model.Message) error {
				year, week := time.Now().ISOWeek()
				rma := fmt.Sprintf("RMA%dW%02d%04d", year, week, rand.IntN(10000))
				return exec(ctx, env.DB, `INSERT OR IGNORE INTO returns VALUES (?, ?, ?)`, m.ID, rma, string(m.Payload))
			})
			consume(env, "returns", "returns", func(ctx context.Context, c model.Consumer, d model.Delivery) {
				err := open(ctx, d.Message)
				if err != nil {
					time.Sleep(200 * time.Millisecond)
					err = open(ctx, d.Message)
				}
				if err != nil {
					parked := d.Message
					parked.Topic = "returns.poison"
					if err := env.Broker.Publish(ctx, parked); err != nil && !broken {
						_ = c.Nack(ctx, d)
						return
					}
				}
				_ = c.Ack(ctx, d)
			})
		},
		Input:   props.Messages("returns", message("rt-1", "order-18", "too small")),
		Observe: props.Tables("returns"),
	}
}

func declareParkingLoop(s *props.Service) { s.Broker.DeadLetterTopic = "returns.poison" }

// jobWorker queues videos in a table, from which a worker with a heartbeat submits them.
func jobWorker(broken bool) props.Service {
	ready := `(state = 'queued' OR state = 'running' AND locked_until < unixepoch())`
	if broken {
		ready = `state = 'queued'`
	}
	work := func(ctx context.Context, env *props.Env) error {
		var id, video string
		if err := env.DB.QueryRowContext(ctx, `SELECT id, video FROM jobs WHERE `+ready+` LIMIT 1`).Scan(&id, &video); err != nil {
			return err
		}
		mine, err := changed(ctx, env.DB, `UPDATE jobs SET state = 'running', attempts = attempts + 1, locked_until = unixepoch() + 15 WHERE id = ? AND `+ready, id)
		if err != nil || !mine {
			return err
		}
		if err := env.Call(ctx, props.Call{Name: "transcode", Args: video, Key: id}, nil); err != nil {
			_ = exec(ctx, env.DB, `UPDATE jobs SET state = 'queued' WHERE id = ? AND state = 'running'`, id)
			return err
		}
		return exec(ctx, env.DB, `UPDATE jobs SET state = 'done', locked_until = NULL WHERE id = ?`, id)
	}
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE jobs (id TEXT PRIMARY KEY, video TEXT UNIQUE, state TEXT, attempts INTEGER, locked_until INTEGER)`},
		Start: func(env *props.Env) {
			env.Subscribe("uploads", "enqueue", func(ctx context.Context, m model.Message) error {
				return exec(ctx, env.DB, `INSERT OR IGNORE INTO jobs VALUES (?, ?, 'queued', 0, NULL)`, ulid(), string(m.Payload))
			})
			every(env, "worker", 3*time.Second, func(ctx context.Context) error { return work(ctx, env) })
			every(env, "heartbeat", 5*time.Minute, func(ctx context.Context) error {
				beat := fmt.Appendf(nil, `{"worker":"transcoder","at":%d}`, time.Now().Unix())
				return send(ctx, env, http.MethodPost, "https://uptime.example/ping", beat, "Content-Type", "application/json")
			})
		},
		Input:     props.Messages("uploads", message("up-1", "v-1", "intro.mov")),
		Observe:   props.Tables("jobs"),
		Receivers: map[string]props.Receiver{"uptime.example": {}},
	}
}

func declareJobWorker(s *props.Service) { s.Ignore = []string{"jobs.attempts"} }

// cacheGuard issues a voucher for each referral, with a cache server to skip repeats.
func cacheGuard(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `CREATE TABLE kupony (polecenie TEXT PRIMARY KEY, kod TEXT, wazny_do TEXT)`},
		Start: func(env *props.Env) {
			cache := props.Shared(env, "cache", func() *sync.Map { return new(sync.Map) })
			env.Subscribe("referrals", "vouchers", func(ctx context.Context, m model.Message) error {
				var done bool
				err := env.Call(ctx, props.Call{Name: "cache lookup", Ignored: true}, func() error {
					if broken {
						_, done = cache.LoadOrStore(m.ID, true)
					} else {
						_, done = cache.Load(m.ID)
					}
					return nil
				})
				if err != nil || done {
					return err
				}
				until := time.Now().AddDate(0, 3, 0).Format("02-Jan-06")
				if err := exec(ctx, env.DB, `INSERT OR IGNORE INTO kupony VALUES (?, ?, ?)`, m.ID, "HI"+code(4), until); err != nil {
					return err
				}
				_ = env.Call(ctx, props.Call{Name: "cache set", Ignored: true}, func() error {
					cache.Store(m.ID, true)
					return nil
				})
				return nil
			})
		},
		Instances: 2,
		Input:     props.Messages("referrals", message("rf-1", "ola", "{}"), message("rf-2", "jan", "{}")),
		Observe:   props.Tables("kupony"),
	}
}

type document struct {
	Version        int
	Title, Indexed string
}

// An index stands for a search server.
type index struct {
	mu   sync.Mutex
	docs map[string]document
}

// searchIndex copies products to a search server, which can refuse older versions.
func searchIndex(broken bool) props.Service {
	return props.Service{
		Start: func(env *props.Env) {
			server := props.Shared(env, "index", func() *index { return &index{docs: map[string]document{}} })
			env.Subscribe("products", "indexer", func(ctx context.Context, m model.Message) error {
				var doc document
				if err := json.Unmarshal(m.Payload, &doc); err != nil {
					return err
				}
				call := props.Call{Name: "index product", Args: doc, Repeatable: true, Unordered: true}
				doc.Indexed = time.Now().UTC().Format("20060102T150405Z")
				return env.Call(ctx, call, func() error {
					server.mu.Lock()
					defer server.mu.Unlock()
					if broken || doc.Version > server.docs[m.Key].Version {
						server.docs[m.Key] = doc
					}
					return nil
				})
			})
		},
		Input: props.Messages("products",
			message("pr-1", "sku-9", `{"Version":1,"Title":"Ketle"}`),
			message("pr-2", "sku-9", `{"Version":2,"Title":"Kettle"}`)),
		Observe: props.Value("index", func(server *index) any {
			server.mu.Lock()
			defer server.mu.Unlock()
			return maps.Clone(server.docs)
		}),
	}
}

// followerFanout publishes one batch with a notice for each of an author's followers.
func followerFanout(broken bool) props.Service {
	return props.Service{
		Database: props.SQL{Schema: `
			CREATE TABLE follows (author TEXT, follower TEXT);
			INSERT INTO follows VALUES ('mia', 'bo'), ('mia', 'cy'), ('mia', 'di'), ('mia', 'ed')`},
		Start: func(env *props.Env) {
			env.Subscribe("posts", "fanout", func(ctx context.Context, m model.Message) error {
				rows, err := env.DB.QueryContext(ctx, `SELECT follower FROM follows WHERE author = ? ORDER BY follower`, m.Key)
				if err != nil {
					return err
				}
				defer func() { _ = rows.Close() }()
				trace := map[string]string{"traceparent": fmt.Sprintf("00-%016x%016x-%016x-01", rand.Uint64(), rand.Uint64(), rand.Uint64())}
				var notices []model.Message
				for rows.Next() {
					var follower string
					if err := rows.Scan(&follower); err != nil {
						return err
					}
					notices = append(notices, model.Message{ID: m.ID + ">" + follower, Topic: "notices", Key: follower, Payload: m.Payload, Headers: trace})
				}
				if err := rows.Err(); err != nil && !broken {
					return err
				}
				return env.Broker.Publish(ctx, notices...)
			})
		},
		Input:   props.Messages("posts", message("post-1", "mia", `{"title":"Sourdough"}`)),
		Observe: props.Tables("follows"),
	}
}
