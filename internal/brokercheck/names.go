package brokercheck

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

var (
	topicNames = [...]string{"orders", "refunds"}
	subNames   = [...]string{"warehouse", "email", "billing"}
)

const (
	idPrefix    = "evt-"
	probePrefix = "probe-"
	brokerName  = "broker"
	diskName    = "disk"
	// maxJoins is how many consumers may join a subscription in the course of a run.
	maxJoins = 2
)

// A nameTable holds the strings that runs use, so that a run formats none.
type nameTable struct {
	ids        [maxMessages]string
	payloads   [maxMessages][]byte
	keys       [maxKeys]string
	publishers [maxActors]string
	consumers  [len(subNames)][maxActors + maxJoins]string
	faults     [64]model.Note
}

var names = sync.OnceValue(func() *nameTable {
	var t nameTable
	for i := range t.ids {
		t.ids[i] = fmt.Sprint(idPrefix, i+1)
		// Lengths vary, down to none, and the bytes are not text.
		t.payloads[i] = bytes.Repeat([]byte{byte(i), 0, 0xff, '\n'}, (i+1)%6)
	}
	for i := range t.keys {
		t.keys[i] = fmt.Sprint("k", i+1)
	}
	for i := range t.publishers {
		t.publishers[i] = fmt.Sprint("publisher/", i+1)
	}
	for s := range t.consumers {
		for i := range t.consumers[s] {
			t.consumers[s][i] = fmt.Sprint(subNames[s], "/", i+1)
		}
	}
	for f := range chaos.AllFaults.Each() {
		t.faults[f].Fault = f.Phrase()
	}
	return &t
})

// noteOf returns the note that marks an event with f, or nil for no fault.
func noteOf(f chaos.Fault) *model.Note {
	if f == chaos.None {
		return nil
	}
	return &names().faults[f]
}

// indexOf returns the number, from 0, of the message with this id, or -1.
func indexOf(id string, messages int) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, idPrefix))
	if n < 1 || n > messages || names().ids[n-1] != id {
		return -1
	}
	return n - 1
}
