package shop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/ackward-dev/ackward/examples/shop"
	"github.com/ackward-dev/ackward/examples/shop/broken"
	"github.com/ackward-dev/ackward/impl/inbox"
	"github.com/ackward-dev/ackward/impl/outbox"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

var (
	twoMugs = shop.Order{ID: "1001", Customer: "customer@example.com", SKU: "mug", Pieces: 2, Cents: 2400}
	oneMug  = shop.Order{ID: "1002", Customer: "customer@example.com", SKU: "mug", Pieces: 1, Cents: 1950}
)

func paid(o shop.Order) model.Message { return shop.Event{Type: shop.OrderPaid, Order: o}.Message() }

// A first check: say how to start the service, what arrives and what matters.
func TestWarehouse(t *testing.T) {
	props.CheckService(t, props.Service{
		Database: props.SQL{Schema: shop.Schema + inbox.Schema()},
		Start: func(env *props.Env) {
			env.Subscribe("orders", "warehouse", shop.Warehouse(inbox.New(env.DB, inbox.Options{})))
		},
		Input:   props.Messages("orders", paid(twoMugs)),
		Observe: props.Tables("stock"),
	})
}

func TestLostAck(t *testing.T) {
	s := subscriber("warehouse", "stock", func(env *props.Env) model.Handler { return broken.Warehouse(env.DB) })
	t.Run("searched", func(t *testing.T) { caught(t, model.DuplicateEffect, s) })

	s.Search.Script = "ack-lost at warehouse/1 ack 1"
	t.Run("scripted", func(t *testing.T) { caught(t, model.DuplicateEffect, s) })
}

func TestIDRecordedFirst(t *testing.T) {
	s := subscriber("warehouse", "stock", func(env *props.Env) model.Handler {
		return broken.RecordFirst(env.DB, broken.Warehouse(env.DB))
	})
	caught(t, model.Lost, s)
}

// A host that is listed is trusted to honour Idempotency-Key.
var honoursKeys = map[string]props.Receiver{"mail.example": {}}

func mailer(env *props.Env) shop.Mailer {
	return shop.Mailer{Client: env.HTTP, URL: "https://mail.example/send"}
}

func TestEmailIsSentOnce(t *testing.T) {
	fixed := subscriber("email", "orders", func(env *props.Env) model.Handler { return shop.Email(mailer(env)) })
	t.Run("broken", func(t *testing.T) {
		caught(t, model.DuplicateEffect, subscriber("email", "orders", func(env *props.Env) model.Handler { return broken.Email(mailer(env)) }))
	})
	t.Run("fixed", func(t *testing.T) {
		fixed.Receivers = honoursKeys
		holds(t, fixed)
	})
	t.Run("provider_ignores_keys", func(t *testing.T) {
		fixed.Receivers = map[string]props.Receiver{"mail.example": {IgnoresKeys: true}}
		caught(t, model.DuplicateEffect, fixed)
	})
}

func TestFailingEmailHoldsUpNothing(t *testing.T) {
	s := subscriber("shop", "stock", func(env *props.Env) model.Handler {
		return broken.OneAfterAnother(shop.Email(mailer(env)), shop.Warehouse(inboxOf(env)))
	})
	provider := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("order") == twoMugs.ID {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	s.Receivers = map[string]props.Receiver{"mail.example": {Handler: provider}}
	s.Input = props.Messages("orders", paid(twoMugs), paid(oneMug))
	s.Broker = props.Queue{MaxAttempts: 1}
	s.Finally = equals(`SELECT n FROM stock`, 10-2-1)
	t.Run("broken", func(t *testing.T) { caught(t, model.Invariant, s) })

	s.Start = func(env *props.Env) {
		env.Subscribe("orders", "email", shop.Email(mailer(env)))
		env.Subscribe("orders", "warehouse", shop.Warehouse(inboxOf(env)))
	}
	t.Run("fixed", func(t *testing.T) { holds(t, s) })
}

func TestLoyalty(t *testing.T) {
	t.Run("broken", func(t *testing.T) {
		caught(t, model.DuplicateEffect, subscriber("loyalty", "points", func(env *props.Env) model.Handler { return broken.Loyalty(env.DB) }))
	})
	t.Run("fixed", func(t *testing.T) {
		s := subscriber("loyalty", "points", func(env *props.Env) model.Handler { return shop.Loyalty(inboxOf(env)) })
		s.Input = props.Messages("orders", paid(twoMugs), paid(oneMug))
		s.Finally = equals(`SELECT n FROM points`, 2+1)
		holds(t, s)
	})
}

func TestCancellationOvertakesPayment(t *testing.T) {
	s := subscriber("app", "statuses", func(env *props.Env) model.Handler { return broken.App(inboxOf(env)) })
	s.Input = props.Messages("orders", paid(twoMugs), shop.Event{Type: shop.OrderCancelled, Order: twoMugs}.Message())
	t.Run("fixed_by_order", func(t *testing.T) { holds(t, s) })

	s.Broker = props.Queue{Unordered: true, Consumers: 2}
	t.Run("broken", func(t *testing.T) { caught(t, model.OutOfOrder, s) })

	s.Start = func(env *props.Env) { env.Subscribe("orders", "app", shop.App(env.DB)) }
	t.Run("fixed_by_handler", func(t *testing.T) { holds(t, s) })
}

func TestPoison(t *testing.T) {
	s := subscriber("warehouse", "stock", func(env *props.Env) model.Handler { return shop.Warehouse(inboxOf(env)) })
	s.Input = props.Messages("orders", model.Message{ID: "poison", Key: twoMugs.ID, Payload: []byte("<xml/>")}, paid(twoMugs))
	s.Broker = props.Queue{MaxAttempts: 3}
	s.Finally = equals(`SELECT n FROM stock`, 8)
	t.Run("fixed", func(t *testing.T) { holds(t, s) })

	s.Start = func(env *props.Env) {
		env.Subscribe("orders", "warehouse", broken.NeverGiveUp(shop.Warehouse(inboxOf(env))))
	}
	t.Run("broken", func(t *testing.T) { caught(t, model.Stuck, s) })
}

type payFunc = func(context.Context, shop.Order) error

// checkout is a service that gets one order to pay.
func checkout(build func(*props.Env) payFunc) props.Service {
	order, _ := json.Marshal(twoMugs)
	return props.Service{
		Database: props.SQL{Schema: schema},
		Start: func(env *props.Env) {
			pay := build(env)
			env.Handle("checkout", func(ctx context.Context, request model.Message) error {
				var o shop.Order
				if err := json.Unmarshal(request.Payload, &o); err != nil {
					return err
				}
				return pay(ctx, o)
			})
		},
		Input:   props.Requests("checkout", model.Message{ID: "order-1001", Payload: order}),
		Observe: props.Tables("orders"),
	}
}

func withOutbox(env *props.Env) payFunc {
	box := outbox.New(env.DB, outbox.SQLite, outbox.Options{Logger: slog.New(slog.DiscardHandler)})
	env.Go("relay", func(ctx context.Context) error { return box.Relay(ctx, env.Broker) })
	return shop.Checkout{DB: env.DB, Outbox: box}.Pay
}

func TestCheckout(t *testing.T) {
	t.Run("save_then_publish", func(t *testing.T) {
		caught(t, model.Lost, checkout(func(env *props.Env) payFunc { return broken.Checkout{DB: env.DB, Broker: env.Broker}.SaveThenPublish }))
	})
	t.Run("publish_then_save", func(t *testing.T) {
		caught(t, model.Phantom, checkout(func(env *props.Env) payFunc { return broken.Checkout{DB: env.DB, Broker: env.Broker}.PublishThenSave }))
	})
	t.Run("fixed", func(t *testing.T) { holds(t, checkout(withOutbox)) })
}

func TestPicking(t *testing.T) {
	s := subscriber("picking", "orders", func(env *props.Env) model.Handler { return broken.Picking(env.DB, env.Broker) })
	s.Database.Schema += `INSERT INTO orders VALUES ('1001', 'New');`
	t.Run("broken", func(t *testing.T) { caught(t, model.Lost, s) })

	s.Start = func(env *props.Env) { env.Subscribe("orders", "picking", shop.Picking(env.DB, env.Broker)) }
	t.Run("fixed", func(t *testing.T) { holds(t, s) })
}

func TestWholeShop(t *testing.T) {
	s := checkout(func(env *props.Env) payFunc {
		whole, err := shop.Open(env.Context, env.DB, outbox.SQLite, env.Broker, mailer(env), slog.New(slog.DiscardHandler))
		if err != nil {
			panic(err)
		}
		env.Go("shop", whole.Run)
		return whole.Pay
	})
	s.Observe = props.Tables("orders", "stock", "ledger", "statuses", "points")
	s.Receivers, s.Search.Schedules = honoursKeys, 400
	holds(t, s)
}

var schema = shop.Schema + broken.Schema + inbox.Schema() + outbox.SQLite.Schema()

// subscriber is a service with one handler, which gets one paid order.
func subscriber(name, table string, build func(*props.Env) model.Handler) props.Service {
	return props.Service{
		Database: props.SQL{Schema: schema},
		Start:    func(env *props.Env) { env.Subscribe("orders", name, build(env)) },
		Input:    props.Messages("orders", paid(twoMugs)),
		Observe:  props.Tables(table),
	}
}

func inboxOf(env *props.Env) *inbox.Inbox { return inbox.New(env.DB, inbox.Options{}) }

// equals is an invariant on the one number that query yields.
func equals(query string, want int) func(*props.State) error {
	return func(s *props.State) error {
		var got int
		if err := s.DB.QueryRow(query).Scan(&got); err != nil || got == want {
			return err
		}
		return fmt.Errorf("%s gives %d, not %d", query, got, want)
	}
}
