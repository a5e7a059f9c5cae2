package host_test

import (
	"testing"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/servicetest"
)

var setting = host.Setting{Knowledge: &host.Knowledge{}, Start: servicetest.Start}

func listOf(run *host.Run) string { return run.Last().Outcome[0].Fields[0].Value }

func TestASerialRunKeepsEachKeyInOrder(t *testing.T) {
	h, c := servicetest.Host(t, servicetest.Append, "a1", "a2", "b1")
	last := func(options []host.Option, _ func() (*host.Snapshot, []*host.Unit)) host.Choice {
		return host.Choice{Option: len(options) - 1}
	}
	if got := listOf(h.Serial(c, setting, host.Order{Choose: last})); got != `["b1","a1","a2"]` {
		t.Error(got)
	}
}

func TestAMessageComesAgainAndSharedStateStays(t *testing.T) {
	h, c := servicetest.Host(t, servicetest.Append, "a1", "a2")
	for _, move := range []string{"ack-lost at worker/1 ack 1", "crash at worker/1 ack 1"} {
		if got := listOf(servicetest.Play(t, h, c, setting, move)); got != `["a1","a1","a2"]` {
			t.Errorf("%s gives %s", move, got)
		}
	}
}
