package brokercheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/model"
)

// commonHeaders returns those of message n that any broker with headers must
// take. Neighbours differ in names and in values, and some have none, so that a
// header which strays shows.
func commonHeaders(n int) map[string]string {
	trace := fmt.Sprintf("00-4bf92f3577b34da6a3ce929d0e0e4736-%016x-01", n+1)
	return [...]map[string]string{
		{"traceparent": trace, "content-type": "application/json"},
		{"traceparent": trace, "tenant": fmt.Sprint("acme-", n+1)},
		nil,
		{"correlation-id": fmt.Sprint("order-", 1001+n)},
		{"traceparent": trace, "content-type": "application/protobuf", "schema-version": fmt.Sprint(n + 1)},
	}[n%5]
}

// An awkwardKind is headers that the contract allows and an encoding may spoil.
// No name among them is one that a known server acts on.
type awkwardKind struct {
	what    string
	headers map[string]string
}

var awkwardKinds = [...]awkwardKind{
	{"whose names differ only in case", map[string]string{"Tenant-ID": "a", "tenant-id": "b", "eTag": "c"}},
	{"with empty values", map[string]string{"replayed": "", "tenant": "acme"}},
	{"whose values have separators and spaces", map[string]string{
		"baggage": `a=1, b="2; 3"`, "padded": " \ttext ", "stack": "one\r\ntwo: 2\n", "path": `C:\new%20dir+1`,
	}},
	{"whose values look like numbers or JSON", map[string]string{
		"zip": "007", "rate": "1.50", "account": "9007199254740993", "flag": "true", "parent": "null", "meta": `{"b": 1, "a": []}`,
	}},
	{"whose values are not text", map[string]string{"trace-bin": "\x00\xff\xfe\x80\x00", "city": "Zürich 東京 📦"}},
	{"named as the fields of a message", map[string]string{"id": "1", "key": "2", "topic": "3", "payload": "4", "attempt": "5", "headers": "6"}},
	{"whose names have punctuation or are not text", map[string]string{"a.b": "1", "a_b": "2", "a: b=c": "3", "$größe": "4", "\x00\xff": "5"}},
	{"of the greatest number", func() map[string]string {
		most := map[string]string{}
		for i := range model.MaxHeaders {
			most[fmt.Sprint("tag-", i)] = fmt.Sprint(i)
		}
		return most
	}()},
	{"of the greatest size", map[string]string{
		strings.Repeat("n", model.MaxHeaderName): strings.Repeat("v", model.MaxHeaderBytes-model.MaxHeaderName),
	}},
}

// firstHeaders spares short runs the formatting.
var firstHeaders = sync.OnceValue(func() (first [32]map[string]string) {
	for n := range first {
		first[n] = commonHeaders(n)
	}
	return first
})

// awkwardKindOf returns the index of message n's kind, or -1. It is never one with
// a lifelike name, since a rejection could then be for either.
func (w *Workload) awkwardKindOf(n int) int {
	if w.Lifelike {
		n -= lifelikeMessages
	}
	if !w.Awkward || n < 0 {
		return -1
	}
	return n % len(awkwardKinds)
}

// headersOf returns the headers of message n, which the broker must not be given.
func (w *Workload) headersOf(n int) map[string]string {
	switch kind := w.awkwardKindOf(n); {
	case kind >= 0:
		return awkwardKinds[kind].headers
	case !w.Headers:
		return nil
	case n < len(firstHeaders()):
		return firstHeaders()[n]
	}
	return commonHeaders(n)
}

// auditHeaders checks the headers of the delivery t. The caller holds the lock.
func (c *consumer) auditHeaders(t *turn, f *fate) {
	if !c.Guarantees.Has(model.KeepsHeaders) {
		return
	}
	when := ""
	switch {
	case f.wasDead:
		when = ", after it was revived"
	case c.restarts > 0:
		when = ", after a restart"
	case f.deliveries > 1:
		when = ", when it came again"
	}
	if len(t.Headers) > 0 {
		c.situations |= headersCame
	}
	c.compareHeaders(t.message, t.Headers, c.sub.name, "%s got %s with other headers", when)
}

// auditKeptHeaders checks the deliveries in hand once more. A handler may keep
// a message, so the broker must not use its map for another. The caller holds the lock.
func (c *consumer) auditKeptHeaders() {
	for i := range c.turns {
		if t := &c.turns[i]; t.Headers != nil && t.message >= 0 && t.receipt != 0 {
			c.compareHeaders(t.message, t.Headers, c.sub.name, "the broker changed the map of headers that %s had got with %s", "")
		}
	}
}

// compareHeaders reports, once for each message, that got are not the headers of
// message n. The headline is a format for who has them and the id. The caller holds the lock.
func (w *world) compareHeaders(n int, got map[string]string, who, headline, when string) {
	m := &w.messages[n]
	if !w.Guarantees.Has(model.KeepsHeaders) || m.headersWrong || maps.Equal(got, m.Headers) {
		return
	}
	m.headersWrong = true
	lines := []string{fmt.Sprintf(headline, who, m.ID) + when}
	both := append(slices.Collect(maps.Keys(m.Headers)), slices.Collect(maps.Keys(got))...)
	slices.Sort(both)
	for _, name := range slices.Compact(both) {
		want, sent := m.Headers[name]
		switch value, came := got[name]; {
		case !came:
			lines = append(lines, fmt.Sprintf("missing: %s: %s", brief(name), brief(want)))
		case !sent:
			lines = append(lines, fmt.Sprintf("added:   %s: %s%s", brief(name), brief(value), w.ownerOf(name, value)))
		case value != want:
			lines = append(lines, fmt.Sprintf("changed: %s: %s, to %s%s", brief(name), brief(want), brief(value), w.ownerOf(name, value)))
		}
	}
	const most = 6
	if len(lines) > most+1 {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	sub := ""
	if slices.Contains(subNames[:], who) {
		sub = who
	}
	w.run.Record(finding(model.WrongHeaders, m.ID, sub, "%s", strings.Join(lines, "\n")))
}

// ownerOf names the one message that was published with this header, if there is one.
func (w *world) ownerOf(name, value string) (owner string) {
	for i := range w.messages {
		if v, ok := w.messages[i].Headers[name]; ok && v == value && w.messages[i].sentTick != 0 {
			if owner != "" {
				return ""
			}
			owner = fmt.Sprintf(" (which is %s's)", w.messages[i].ID)
		}
	}
	return owner
}

func brief(s string) string {
	if len(s) > 64 {
		return fmt.Sprintf("%.24q… (%d bytes)", s, len(s))
	}
	return fmt.Sprintf("%q", s)
}
