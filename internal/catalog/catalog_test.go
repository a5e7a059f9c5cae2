package catalog

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ackward-dev/ackward/model"
)

func TestMistakes(t *testing.T) {
	dir := t.TempDir()
	for want, c := range map[string]Config{
		"choose from memory, disk, jetstream":  {Broker: "sqs"},
		"takes no URL":                         {Broker: "memory", URL: "redis://127.0.0.1"},
		"is never changed":                     {Broker: "redis", URL: "redis://127.0.0.1", ServerSettings: map[string]string{"save": "1 1"}},
		"choose from backoff, connect-timeout": {Broker: "redis", AdapterSettings: map[string]string{"unlogged": "true"}},
		`unlogged="perhaps"`:                   {Broker: "postgres", AdapterSettings: map[string]string{"unlogged": "perhaps"}},
		"no such file":                         {Broker: "kafka", AdapterSettings: map[string]string{"tls-ca": dir + "/ca.pem"}},
		"must look like amqp://":               {Broker: "rabbitmq", URL: "redis://127.0.0.1"},
	} {
		c.Dir = dir
		if _, err := Start(t.Context(), c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEmbedded(t *testing.T) {
	for name, durable := range map[string]bool{"memory": false, "disk": true} {
		dir := t.TempDir()
		target, err := Start(t.Context(), Config{Broker: name, Dir: dir, AdapterSettings: map[string]string{"dedup-window": "-1"}})
		if err != nil {
			t.Fatal(err)
		}
		if g := target.Declared(); g != target.Guarantees()&^model.Dedup || g.Has(model.SurvivesPowerLoss) != durable {
			t.Errorf("%s declares %v", name, g)
		}
		err = target.Close()
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s: Close returned %v and left %v", name, err, left)
		}
	}
}

func TestAnInterruptedOpenMayFinish(t *testing.T) {
	for takes, finishes := range map[time.Duration]bool{openGrace: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			target := Target{open: func(ctx context.Context, _ place, _ Setup) (model.Broker, error) {
				return nil, model.SystemClock{}.Wait(ctx, nil, time.Now().Add(takes))
			}}
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if _, err := target.Open(ctx, Setup{}); (err == nil) != finishes {
				t.Errorf("one that takes %v: %v", takes, err)
			}
		})
	}
}
