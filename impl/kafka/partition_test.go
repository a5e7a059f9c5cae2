package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ackward-dev/ackward/impl/internal/window"
)

// A commit whose epoch had ended before its offset would pass for a log that was cut short.
func TestACommitNamesAnEpochThatReachesItsOffset(t *testing.T) {
	p := &partition{lane: window.New(window.Config{Ring: func() {}}).NewLane(), polled: 10, epochs: []kgo.EpochOffset{{Epoch: 1}}}
	// Offsets 12 to 14 were aborted, in either epoch.
	p.add([]*kgo.Record{{Offset: 10, LeaderEpoch: 2}, {Offset: 11, LeaderEpoch: 2}, {Offset: 15, LeaderEpoch: 3}}, "group", nil)
	for _, want := range []kgo.EpochOffset{{Epoch: 1, Offset: 10}, {Epoch: 2, Offset: 11}, {Epoch: 2, Offset: 12}, {Epoch: 3, Offset: 15}, {Epoch: 3, Offset: 16}} {
		if got := p.place(want.Offset); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
