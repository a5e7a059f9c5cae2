package brokercheck

import (
	"bytes"
	"fmt"
	"slices"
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
	faults     []model.Note // by fault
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
	all := slices.Collect(chaos.AllFaults.Each())
	t.faults = make([]model.Note, slices.Max(all)+1)
	for _, f := range all {
		t.faults[f].Fault = f.Phrase()
	}
	return &t
})

// noteOf returns the note that marks an event with f, or nil for no fault.
func noteOf(f chaos.Fault) *model.Note {
	if f == chaos.None {
		return nil
	}
	if notes := names().faults; int(f) < len(notes) {
		return &notes[f]
	}
	return &model.Note{Fault: f.Phrase()} // it was defined after the table was made
}

// indexOf returns the number, from 0, of the message with this id, or -1.
func indexOf(id string, messages int) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, idPrefix))
	if n < 1 || n > messages || names().ids[n-1] != id {
		return -1
	}
	return n - 1
}
