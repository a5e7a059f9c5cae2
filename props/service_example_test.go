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
	_ = func(t *testing.T) {
		props.CheckService(t, props.Service{
			Database: props.SQL{Schema: stockSchema},
			Start: func(env *props.Env) {
				env.Subscribe("orders", "warehouse", takeStockOnce(env.DB))
			},
			Input:   props.Messages("orders", paid("1001", "2"), paid("1002", "1")),
			Observe: props.Tables("stock"),
		})
	}
}

// A mailer that is not reached over HTTP becomes a step, and its calls effects.
func ExampleEnv_Call() {
	_ = func(env *props.Env) {
		env.Subscribe("orders", "email", func(ctx context.Context, m model.Message) error {
			return env.Call(ctx, props.Call{Name: "send email", Args: m.Payload, Key: m.ID}, nil)
		})
	}
}

func ExampleReceiver() {
	_ = props.Service{
		Receivers: map[string]props.Receiver{
			"mail.example": {IgnoresKeys: true},
			"pay.example": {Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, `{"status":"paid"}`)
			})},
		},
	}
}
