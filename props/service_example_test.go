package props_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A check is the body of a test. takeStockOnce is an ordinary handler, which
// gets its *sql.DB from env.
func ExampleCheckService() {
	inTest(func(t *testing.T) {
		props.CheckService(t, props.Service{
			Database: props.SQL{Schema: stockSchema},
			Start: func(env *props.Env) {
				env.Subscribe("orders", "warehouse", takeStockOnce(env.DB))
			},
			Input:   props.Messages("orders", paid("1001", "2"), paid("1002", "1")),
			Observe: props.Tables("stock"),
		})
	})
}

// A mailer that is not reached over HTTP becomes a step, and its calls effects.
func ExampleEnv_Call() {
	inTest(func(t *testing.T) {
		props.CheckService(t, props.Service{
			Start: func(env *props.Env) {
				env.Subscribe("orders", "email", func(ctx context.Context, m model.Message) error {
					return env.Call(ctx, props.Call{Name: "send email", Args: m.Payload, Key: m.ID}, nil)
				})
			},
			Input: props.Messages("orders", paid("1001", "2")),
		})
	})
}

// Both calls carry an idempotency key, but the mail is sent twice all the same.
func ExampleReceiver() {
	inTest(func(t *testing.T) {
		props.CheckService(t, props.Service{
			Start: func(env *props.Env) {
				env.Subscribe("orders", "billing", posting(env, "https://pay.example/charges", "https://mail.example/send"))
			},
			Input: props.Messages("orders", paid("1001", "2")),
			Receivers: map[string]props.Receiver{
				"mail.example": {IgnoresKeys: true},
				"pay.example": {Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					fmt.Fprint(w, `{"status":"paid"}`)
				})},
			},
			Search: props.Search{Expect: model.DuplicateEffect},
		})
	})
}

func posting(env *props.Env, urls ...string) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		for _, url := range urls {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
			req.Header.Set("Idempotency-Key", m.ID)
			if err := send(env, req); err != nil {
				return err
			}
		}
		return nil
	}
}

// inTest runs the body of an example. go test gives an example no *testing.T,
// so TestExamples calls those that need one.
var inTest func(body func(*testing.T))

func TestExamples(t *testing.T) {
	t.Setenv("ACKWARD_SCHEDULES", "100")
	inTest = func(body func(*testing.T)) { t.Run("", body) }
	for _, example := range []func(){ExampleCheckService, ExampleEnv_Call, ExampleReceiver, ExampleCheckBroker} {
		example()
	}
}
