package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A roster numbers the consumers of each subscription, and gives away the number
// of one that has been silent for a lease. The mistake is to close by number, so
// that a late close returns what the number's new owner is working on.
type roster struct {
	*queue
	broken bool
	seats  map[*line][]*seated
}

func openRoster(s props.Setup, broken bool) (model.Broker, error) {
	return &roster{newQueue(s, design{}), broken, map[*line][]*seated{}}, nil
}

func (r *roster) Subscribe(_ context.Context, topic, name string) (model.Consumer, error) {
	return r.join(topic, name, func(m *member) model.Consumer {
		c := &seated{member: m, roster: r}
		c.sit()
		return c
	})
}

type seated struct {
	*member
	roster *roster

	number    int
	receiving bool
	heard     time.Time
}

// sit gives c the lowest number to be had, unless it has one.
func (c *seated) sit() {
	seats := c.roster.seats[c.line]
	if c.heard = c.Clock.Now(); slices.Contains(seats, c) {
		return
	}
	c.number = slices.IndexFunc(seats, func(other *seated) bool {
		return other == nil || !other.receiving && c.heard.Sub(other.heard) >= c.Lease
	})
	if c.number < 0 {
		c.number, seats = len(seats), append(seats, nil)
	}
	seats[c.number], c.roster.seats[c.line] = c, seats
}

func (c *seated) report(receiving bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sit()
	c.receiving = receiving
}

func (c *seated) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	c.report(true)
	defer c.report(false)
	return c.member.Receive(ctx, into)
}

// Close frees c's number, and returns what is held under it.
func (c *seated) Close() error {
	c.mu.Lock()
	seats := c.roster.seats[c.line]
	if owner := seats[c.number]; owner == c || owner != nil && c.roster.broken {
		seats[c.number] = nil
		for _, e := range c.line.entries {
			if e.holder == owner.member {
				c.release(e, false)
			}
		}
	}
	c.mu.Unlock()
	return c.member.Close()
}
