package model

// Counts say what became of the messages of one subscription.
type Counts struct {
	// Published counts the messages first published to its topics since it
	// subscribed. Each is confirmed, unknown or refused.
	Published int `json:"published"`
	Confirmed int `json:"confirmed"`
	Unknown   int `json:"unknown"`
	// Delivered counts messages, and Redelivered their further deliveries.
	Delivered   int `json:"delivered"`
	Redelivered int `json:"redelivered"`
	// Dead counts the messages that are in its dead-letter queue at the end.
	Dead int `json:"dead"`
}

// A SubscriptionSummary says what was checked in one subscription.
type SubscriptionSummary struct {
	Sub string `json:"sub"`
	Counts
	// Subscribed is false if it has no subscribe, and so is owed nothing.
	Subscribed bool `json:"subscribed"`
	// Ordered and Effects say whether order and exactly-once were checked.
	Ordered bool `json:"ordered"`
	Effects bool `json:"effects"`
}

// A Summary gives the figures behind a [Result].
type Summary struct {
	Events   int `json:"events"`
	Messages int `json:"messages"`
	// TotalViolations counts also those that a Result does not list. With
	// [Checker.Retire] it is a lower bound.
	TotalViolations int `json:"total_violations"`
	// Unproven counts the losses and overtakings that were not reported because
	// [Checker.Before] did not vouch for the order of their events.
	Unproven int `json:"unproven,omitempty"`
	// Unowed counts the confirmed messages that no subscription is owed: they
	// have no publish, or no subscribe to their topic came before it.
	Unowed int `json:"unowed,omitempty"`
	// Subscriptions are in the order of their first mention.
	Subscriptions []SubscriptionSummary `json:"subscriptions"`
}

// Summarize is [Checker.Result] with the figures behind it.
func (c *Checker) Summarize() (Result, Summary) {
	result := c.Result()
	s := Summary{
		Events: int(c.now), Messages: c.retired.count, TotalViolations: c.violations, Unproven: c.unproven,
		Unowed:        c.retired.count - c.retired.owed,
		Subscriptions: make([]SubscriptionSummary, len(c.subs)),
	}
	for i, sub := range c.subs {
		sub.past.Redelivered = sub.redelivered
		s.Subscriptions[i] = SubscriptionSummary{
			Sub: c.subNames.name(ref(i + 1)), Counts: sub.past,
			Subscribed: sub.declared, Ordered: !sub.Unordered, Effects: !sub.byAck(),
		}
	}
	for r := ref(1); r <= c.messages.len; r++ {
		m := c.messages.at(r)
		if m.published != 0 {
			s.Messages++
		}
		if m.confirmed != 0 && !c.claimed(m) {
			s.Unowed++
		}
		c.count(r, func(sub ref) *Counts { return &s.Subscriptions[sub-1].Counts })
	}
	return result, s
}

// claimed reports whether any subscription is owed m.
func (c *Checker) claimed(m *message) bool {
	return m.published != 0 && len(c.claimsOn(m)) > 0 && c.claimsOn(m)[0].since < m.published
}

// count adds one message to the counts of the subscriptions that it concerns.
func (c *Checker) count(r ref, countsOf func(sub ref) *Counts) {
	m := c.messages.at(r)
	for i := m.slot; i != 0; i = c.slots.at(i).next {
		s := c.slots.at(i)
		counts := countsOf(s.sub)
		if s.delivered != 0 {
			counts.Delivered++
		}
		if t := c.troubles[i]; t.lastDead > t.revived {
			counts.Dead++
		}
	}
	if m.published == 0 {
		return
	}
	for _, cl := range c.claimsOn(m) {
		if cl.since > m.published {
			break
		}
		counts := countsOf(cl.sub)
		counts.Published++
		if m.confirmed != 0 {
			counts.Confirmed++
		} else if m.possible() {
			counts.Unknown++
		}
	}
}
