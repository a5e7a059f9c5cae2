package zoo

import (
	"context"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A combiner lets one publisher at a time route what all have handed in.
// The mistake is to stop after a few rounds, so as not to be kept for ever, and
// leave the rest to a next publisher who may never come.
type combiner struct {
	*queue
	broken bool

	handedIn []model.Message
	routing  bool
}

const combinerRounds = 3

func openCombiner(s props.Setup, broken bool) (model.Broker, error) {
	return &combiner{queue: newQueue(s, design{}), broken: broken}, nil
}

func (c *combiner) Publish(_ context.Context, msgs ...model.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handedIn = append(c.handedIn, msgs...); c.routing {
		return nil
	}
	c.routing = true
	for round := 0; len(c.handedIn) > 0 && (round < combinerRounds || !c.broken); round++ {
		batch := c.handedIn
		c.handedIn = nil
		c.yieldUnlocked()
		for _, m := range batch {
			if !c.seen[m.ID] {
				c.apply(record{Messages: []model.Message{m}})
			}
		}
		c.wake()
	}
	c.routing = false
	return nil
}
