package brokercheck

import (
	"fmt"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/model"
)

// A Workload is who publishes what, and who listens. Saved schedules hold it
// as JSON, so a field's zero value must keep meaning "as if it were not there".
type Workload struct {
	Messages      int `json:"messages"`
	Publishers    int `json:"publishers"`
	Subscriptions int `json:"subscriptions"`
	// Consumers compete in each subscription.
	Consumers int `json:"consumers"`
	// Keys is 0 for messages without a key.
	Keys int `json:"keys"`
	// Batch is the size of a publish, and Prefetch that of a receive.
	Batch    int `json:"batch"`
	Prefetch int `json:"prefetch"`
	// Poison, from 1, is a message whose handler fails until it is dead-lettered.
	Poison int `json:"poison,omitempty"`
	// Paced publishers let the consumers catch up between batches.
	Paced bool `json:"paced,omitempty"`
	// Lockstep publishers send nothing new until all that was confirmed has
	// taken effect. New traffic hides a missed wake-up, so without this only a
	// run's last message can show one.
	Lockstep bool `json:"lockstep,omitempty"`
	// Slack is how many messages Lockstep lets be unsettled. A publish then meets
	// a queue that is about to run dry, and a broker that is about to tidy up.
	Slack int `json:"slack,omitempty"`
	// Backlog keeps the consumers from receiving until all is published, and then
	// offers crashes. A message that has taken effect hides that it was not stored.
	Backlog bool `json:"backlog,omitempty"`
	// Unattended leaves the dead letters unread until all has stood still for
	// long. A read is a call too, and hides that a death woke nobody.
	Unattended bool `json:"unattended,omitempty"`
	// Impatient publishers drop a message that is refused.
	Impatient bool `json:"impatient,omitempty"`
	// Eager publishers make their first retry at once. A back-off takes a publisher
	// out of step with the others, and it then seldom races with them again.
	Eager bool `json:"eager,omitempty"`
	// TwoTopics moves every third message and every second subscription to another topic.
	TwoTopics bool `json:"two_topics,omitempty"`
	// LateJoin creates the last subscription only once a publish has been confirmed.
	LateJoin bool `json:"late_join,omitempty"`
	// Echo makes every publisher send every message, so that a retry can
	// overtake its first copy. It needs a broker with dedup.
	Echo bool `json:"echo,omitempty"`
	// Lifelike gives the broker long ids and keys in place of the short ones.
	Lifelike bool `json:"lifelike,omitempty"`
	// Headers gives most messages headers of a common kind, and Awkward gives them
	// every other kind that the contract allows.
	Headers bool `json:"headers,omitempty"`
	Awkward bool `json:"awkward_headers,omitempty"`
	// Delayed has a bit, from the lowest, for each of eight messages in turn that
	// is published for later.
	Delayed int `json:"delayed,omitempty"`
	// Distant, from 1, is a message whose delay outlasts the run. It is owed to nobody.
	Distant int `json:"distant,omitempty"`
	// Variant is passed to the factory, for it to vary its own settings.
	Variant int `json:"variant,omitempty"`
}

const (
	maxMessages = 4096
	maxActors   = 8
	maxKeys     = 64
	maxBatch    = 16
)

// sizes lists the fields that can be made smaller, with their bounds.
func (w *Workload) sizes() [12]size {
	return [...]size{
		{"subscriptions", &w.Subscriptions, 1, len(subNames)},
		{"publishers", &w.Publishers, 1, maxActors},
		{"messages", &w.Messages, 1, maxMessages},
		{"poison", &w.Poison, 0, maxMessages},
		{"consumers", &w.Consumers, 1, maxActors},
		{"batch", &w.Batch, 1, maxBatch},
		{"prefetch", &w.Prefetch, 1, maxBatch},
		{"keys", &w.Keys, min(max(w.Keys, 0), 1), maxKeys},
		{"slack", &w.Slack, 0, maxMessages},
		{"distant", &w.Distant, 0, maxMessages},
		{"delayed", &w.Delayed, 0, 1<<delayedCycle - 1},
		{"variant", &w.Variant, 0, 255},
	}
}

type size struct {
	name        string
	value       *int
	least, most int
}

func (w Workload) validate() error {
	for _, s := range w.sizes() {
		if *s.value < s.least || *s.value > s.most {
			return fmt.Errorf("the input has %s %d, outside %d to %d", s.name, *s.value, s.least, s.most)
		}
	}
	return nil
}

// Workloads generates the inputs of the storms. rapid favours the start of a
// range, and the sweeps see to small inputs, so the crowded ones come first.
var Workloads = rapid.Custom(func(t *rapid.T) Workload {
	w := Workload{
		Messages:      16 - rapid.IntRange(0, 10).Draw(t, "messages"),
		Publishers:    3 - rapid.IntRange(0, 2).Draw(t, "publishers"),
		Subscriptions: rapid.IntRange(1, 3).Draw(t, "subscriptions"),
		Consumers:     rapid.SampledFrom([]int{2, 3, 1}).Draw(t, "consumers"),
		Keys:          rapid.SampledFrom([]int{1, 2, 3, 0, 5}).Draw(t, "keys"),
		Batch:         rapid.IntRange(1, 4).Draw(t, "batch"),
		Prefetch:      rapid.IntRange(1, 4).Draw(t, "prefetch"),
		Poison:        rapid.SampledFrom([]int{0, 0, 0, 1, 2, 3}).Draw(t, "poison"),
		Paced:         rapid.Bool().Draw(t, "paced"),
		Lockstep:      rapid.Bool().Draw(t, "lockstep"),
		Impatient:     rapid.Bool().Draw(t, "impatient"),
		Eager:         !rapid.Bool().Draw(t, "patient"),
		Unattended:    rapid.IntRange(0, 3).Draw(t, "unattended") == 3,
		TwoTopics:     rapid.IntRange(0, 3).Draw(t, "topics") == 3,
		LateJoin:      rapid.IntRange(0, 3).Draw(t, "late") == 3,
		Variant:       rapid.IntRange(0, 15).Draw(t, "variant"),
		Echo:          rapid.IntRange(0, 3).Draw(t, "echo") == 3,
	}
	// Chance seldom sets all the fields at once that one part of a broker needs to be pressed.
	switch rapid.Uint64().Draw(t, "focus") * 0x9e3779b97f4a7c15 >> 61 {
	case 1, 2: // publishers race
		w.Publishers, w.Batch, w.Subscriptions, w.Eager = 3, 1+w.Batch/3, 1, true
	case 3: // one message at a time
		w.Publishers, w.Batch, w.Subscriptions, w.Lockstep, w.Consumers = 1, 1, 1, true, max(w.Consumers, 2)
	case 4: // consumers share a backlog
		w.Consumers, w.Keys, w.Paced, w.Lockstep = 3, max(w.Keys, 3), false, false
	case 5: // the queue keeps running dry
		w.Lockstep, w.Slack, w.Paced, w.Subscriptions = true, 1, false, 1
	case 6, 7: // all rests on what is stored
		w.Backlog = true
	}
	return w
})

// within leaves out of w the headers and delays that g does not promise.
func (w Workload) within(g model.Guarantees) Workload {
	if !g.Has(model.KeepsHeaders) {
		w.Headers, w.Awkward = false, false
	}
	if !g.Has(model.Delays) {
		w.Delayed, w.Distant = 0, 0
	}
	return w
}

// Vary adds headers and delays to w, as far as g promises them. Delayed messages
// test no order, so most workloads have none.
func (w Workload) Vary(g model.Guarantees, seed uint64) Workload {
	dice := seed * 0x9e3779b97f4a7c15 >> 32
	w.Headers = dice&1 != 0
	if dice>>1&3 == 0 {
		w.Delayed = int(dice >> 8 & (dice >> 16) % (1 << delayedCycle))
		w.Distant = [...]int{0, 0, 0, 0, 1, 2, 3, 4}[dice>>3&7]
	}
	return w.within(g)
}

// Sweeps implements [search.System]: one message for one consumer and for two,
// two of one key from two publishers, and batches over two keys with a poison message.
// With delays, a plain message also goes between two delayed ones of its key.
func (s *System) Sweeps() []Workload {
	one := Workload{Messages: 1, Publishers: 1, Subscriptions: 1, Consumers: 1, Keys: 1, Batch: 1, Prefetch: 1}
	rivals, two, three := one, one, one
	rivals.Consumers = 2
	two.Messages, two.Publishers, two.Consumers = 2, 2, 2
	three.Messages, three.Keys, three.Batch, three.Prefetch, three.Poison = 3, 2, 3, 2, 1
	three.Headers = s.Guarantees.Has(model.KeepsHeaders)
	sweeps := []Workload{one, rivals, two, three}
	if s.Guarantees.Has(model.Delays) {
		delayed := one
		delayed.Messages, delayed.Delayed = 3, 0b101
		sweeps = append(sweeps, delayed)
	}
	return sweeps
}

// Draw implements [search.System].
func (s *System) Draw(seed uint64) Workload {
	if s.Server != nil {
		// Enough traffic to last through every fault; the run ends when they have.
		return Workload{
			Messages: maxMessages, Publishers: 2, Subscriptions: 2, Consumers: 3, Keys: 8 + int(seed%9),
			Batch: 3, Prefetch: 4, Poison: 5, Paced: true, Variant: int(seed >> 8 % 16),
			Headers: true, Delayed: 1 << 6, Distant: 1 + int(seed>>12%2),
		}.within(s.Guarantees)
	}
	w := Workloads.Example(int(seed >> 33))
	if w.Backlog = w.Backlog && s.Guarantees&(model.SurvivesKill|model.SurvivesPowerLoss) != 0; w.Backlog {
		w.Lockstep = false
	}
	return w.Vary(s.Guarantees, seed)
}

// Smaller implements [search.System].
func (s *System) Smaller(w Workload) []Workload {
	var all []Workload
	next := w
	for _, field := range next.sizes() {
		was, last := *field.value, -1
		for _, n := range []int{field.least, was / 2, was - 1} {
			if n >= field.least && n < was && n > last {
				*field.value, last = n, n
				all = append(all, next)
			}
		}
		next = w
	}
	for bit := 1; bit < w.Delayed; bit <<= 1 {
		if next.Delayed &^= bit; next != w {
			all = append(all, next)
			next = w
		}
	}
	for _, flag := range []*bool{&next.Lifelike, &next.Awkward, &next.Headers, &next.Echo, &next.TwoTopics, &next.LateJoin, &next.Impatient, &next.Eager, &next.Paced, &next.Lockstep, &next.Unattended, &next.Backlog} {
		if *flag {
			*flag = false
			all = append(all, next)
			next = w
		}
	}
	return all
}

// message returns message i, from 0. Publisher i mod Publishers sends it. A key
// passes from one publisher to the next, and comes back to each.
func (w *Workload) message(i int) model.Message {
	m := model.Message{ID: names().ids[i], Topic: topicNames[0], Payload: names().payloads[i], Headers: w.headersOf(i)}
	if w.TwoTopics && i%3 == 2 {
		m.Topic = topicNames[1]
	}
	if w.Keys > 0 && (!w.Lifelike || w.awkwardKindOf(i) < 0) {
		m.Key = names().keys[(i/w.Publishers+i%w.Publishers)%w.Keys]
	}
	return m
}

// poisonous reports whether the handler of message n fails until it is dead-lettered.
// The one run that has every kind of name and header takes all those headers there.
func (w *Workload) poisonous(n int) bool {
	return n+1 == w.Poison || w.Poison > 0 && w.Lifelike && w.awkwardKindOf(n) >= 0
}

// mayReject reports whether a correct broker may be unable to hold message n.
func (w *Workload) mayReject(n int) bool { return w.Lifelike || w.Awkward || n+1 == w.Distant }

func (w *Workload) topicOf(sub int) string {
	if w.TwoTopics {
		return topicNames[sub%2]
	}
	return topicNames[0]
}
