package servicecheck

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/internal/seam"
	"github.com/ackward-dev/ackward/model"
)

// Calls that overwrite nothing may still depend on their order: "paid" and then
// "cancelled" do, and two top-ups of one account do not. Only their receiver
// knows. So an order is required where the user says so, or where the calls
// themselves do; any other that changes earns a note.

// A sequence is two calls to one receiver about one key, by their places in
// [outcome.calls].
type sequence struct {
	first, then int
	key         string
	required    bool
}

// sequences returns those of a serial run's outcome.
func (o *outcome) sequences() []sequence {
	if o.sequenced {
		return o.pairs
	}
	o.sequenced = true
	for j := range o.calls {
		for i := range o.calls[:j] {
			a, b := &o.calls[i], &o.calls[j]
			if !a.sharesReceiver(b) || !a.mayPrecede(b) {
				continue
			}
			if key := o.commonKey(a, b); key != "" {
				o.pairs = append(o.pairs, sequence{i, j, key, a.order == seam.InOrder || a.host() != "" && o.input.changeOneThing(a, b, o.began)})
			}
		}
	}
	return o.pairs
}

// mayPrecede reports whether anything could keep two calls in order. Nothing does
// those for one message, of two subscriptions, or of a handler and the background.
func (c *called) mayPrecede(other *called) bool {
	if c.owner == nil || other.owner == nil {
		return c.owner == other.owner
	}
	return c.owner != other.owner && other.owner.follows(c.owner)
}

// host is empty for a call that is not HTTP.
func (c *called) host() string {
	if c.target == "" {
		return ""
	}
	_, host, _ := strings.Cut(c.record.name, " ")
	return host
}

func (c *called) deletes() bool { return c.target != "" && strings.HasPrefix(c.Name, "DELETE ") }

// sharesReceiver reports whether both calls go to one receiver that may mind
// their order. For two that overwrite one thing, what counts is the state that they leave.
func (c *called) sharesReceiver(other *called) bool {
	minds := func(c *called) bool {
		return c.order == seam.InOrder || c.order != seam.AnyOrder && !c.versioned && c.condition == ""
	}
	return minds(c) && minds(other) && c.order == other.order && c.host() == other.host() && (c.Replaces == "" || c.Replaces != other.Replaces) &&
		(c.host() != "" || c.order == seam.InOrder || c.Name == other.Name && c.Replaces == "")
}

// commonKey returns the key of the items that both calls are about, or "".
func (o *outcome) commonKey(a, b *called) string {
	keysOf := func(c *called) (keys []string) {
		for _, f := range c.record.fields {
			if o.input.hasKey(f.value) {
				keys = append(keys, f.value)
			}
		}
		switch {
		case keys != nil:
		case c.owner != nil:
			keys = []string{c.owner.Key}
		case len(o.input) > 0 && !slices.ContainsFunc(o.input, func(item Item) bool { return item.Key != o.input[0].Key }):
			keys = []string{o.input[0].Key}
		}
		return keys
	}
	// An amount may look like a key, so one that both hold is not enough.
	ours, theirs := keysOf(a), keysOf(b)
	at := slices.IndexFunc(ours, func(key string) bool { return slices.Contains(theirs, key) })
	if at < 0 || !subset(ours, theirs) && !subset(theirs, ours) {
		return ""
	}
	otherFacts := b.facts()
	for name, value := range a.facts() {
		if other := otherFacts[name]; other != value && o.input.hasKey(value) && o.input.hasKey(other) {
			return ""
		}
	}
	return ours[at]
}

func (in Input) hasKey(text string) bool {
	return text != "" && slices.ContainsFunc(in, func(item Item) bool { return item.Key == text })
}

// facts returns the call's arguments and query parameters by name.
func (c *called) facts() map[string]string {
	_, query, _ := strings.Cut(c.target, "?")
	values, _ := url.ParseQuery(query) // it keeps those that are well formed
	for _, f := range c.record.fields {
		if isEmpty := f.name == "args" && (f.value == "" || f.value == "{}"); !isEmpty && f.name != "path" && f.name != "key" {
			values.Add(f.name, f.value)
		}
	}
	facts := map[string]string{}
	for name, all := range values {
		facts[name] = strings.Join(all, ",")
	}
	return facts
}

var (
	namesAState  = regexp.MustCompile(`(?i)(state|status)$`)
	namesADetail = regexp.MustCompile(`(?i)(amount|total|price|cents|reason|(event|message|request|delivery|trace)[_.-]?id)$`)
	isAName      = regexp.MustCompile(`^[A-Za-z_.-]+$`)
	undoes       = regexp.MustCompile(`(^|[^A-Za-z])(?i:cancel|refund|void|revok|delet|unsubscrib|deactivat)|[a-z](Cancel|Refund|Void|Revok|Delet|Unsubscrib|Deactivat)`)
	// These take back only their own opposite: a badge is unlocked without ever being locked.
	unprefixed = strings.NewReplacer("disabl", "enabl", "unlock", "lock", "unblock", "block")
)

// oneUndoes reports whether one of two paths or words takes back the other.
func oneUndoes(a, b string) bool {
	x, y := strings.ToLower(a), strings.ToLower(b)
	return undoes.MatchString(a) != undoes.MatchString(b) || x != y && unprefixed.Replace(x) == unprefixed.Replace(y)
}

// changeOneThing reports whether two HTTP calls say by themselves that their
// order matters: they give one thing two states, or one takes back the other.
// Anything else that differs may name another thing, or be a version. A PATCH
// that overtakes its create says nothing: a real server refuses it, and it comes again.
func (in Input) changeOneThing(a, b *called, began time.Time) bool {
	ours, theirs := a.facts(), b.facts()
	samePath, sameNames := a.Name == b.Name, len(ours) == len(theirs)
	opposed := oneUndoes(a.Name, b.Name)
	for name, value := range ours {
		other, both := theirs[name]
		sameNames = sameNames && both
		switch {
		case !both || value == other:
		case namesADetail.MatchString(name) || in.hasID(value) && in.hasID(other) || looksLikeTime(value, began):
		case namesAState.MatchString(name) && samePath:
			opposed = true
		case isAName.MatchString(value+other) && oneUndoes(value, other):
			opposed = opposed || samePath // two paths may be two subscribers to one event
		default:
			return false
		}
	}
	return opposed && in.related(a, b, sameNames)
}

// hasID reports whether text is made from an item's id. An id that is a mere
// word or number may be a state or a count as well.
func (in Input) hasID(text string) bool {
	return slices.ContainsFunc(in, func(item Item) bool {
		return !isAName.MatchString(item.ID) && strings.Trim(item.ID, "0123456789") != "" && strings.Contains(text, item.ID)
	})
}

func (c *called) path() []string {
	path, _, _ := strings.Cut(c.target, "?")
	return segments(path)
}

// related reports whether two calls' paths are about one thing, as /orders is with
// /orders/7/cancel, and that with /orders/7/pay. So are /charges and /refunds,
// if they take the same arguments. The path of a DELETE names a thing and no
// verb, so /carts/7 is then another than /receipts/7, and all that lies under it goes too,
// unless a query picks a part. A PATCH does not make the thing that is then cancelled.
func (in Input) related(short, long *called, sameArguments bool) bool {
	if len(short.path()) > len(long.path()) {
		short, long = long, short
	}
	a, b, given := short.path(), long.path(), slices.Collect(maps.Values(short.facts()))
	shared := 0
	for shared < len(a) && a[shared] == b[shared] {
		shared++
	}
	if shared == len(a) {
		takesAll := short.deletes() && !strings.Contains(short.target, "?")
		return shared == len(b) || takesAll || shared > 0 && (!short.merges || long.deletes()) && len(b)-shared <= 2 && !slices.ContainsFunc(b[shared:], func(part string) bool {
			return !in.hasKey(part) && !slices.Contains(given, part) && !undoes.MatchString(part)
		})
	}
	verbs := short.record.name == long.record.name && !short.deletes() && len(a) == len(b) && slices.Equal(a[shared+1:], b[shared+1:]) && isAName.MatchString(a[shared]+b[shared])
	return verbs && (sameArguments || slices.ContainsFunc(a, in.hasKey))
}

// swapped returns a sequence of the serial outcome want that got has the other
// way round, or nil. It looks at those that are required, or else at the rest.
func (m *mask) swapped(got, want *outcome, required bool) *sequence {
	if got.revived || !slices.ContainsFunc(want.sequences(), func(s sequence) bool { return s.required == required }) {
		return nil
	}
	made, wanted := m.callShapes(got), m.callShapes(want)
	// Calls that look alike cannot be told apart, and so prove nothing.
	place := func(i int) int {
		if at := slices.Index(wanted, wanted[i]); at < i || slices.Contains(wanted[i+1:], wanted[i]) {
			return -1
		}
		return slices.Index(made, wanted[i])
	}
	for i, s := range want.pairs {
		if then := place(s.then); s.required == required && then >= 0 && then < place(s.first) {
			return &want.pairs[i]
		}
	}
	return nil
}

func (m *mask) callShapes(o *outcome) []uint64 {
	shapes := make([]uint64, len(o.calls))
	for i, c := range o.calls {
		c.record.period = o.period
		shapes[i] = m.shape(&c.record)
	}
	return shapes
}

// sequenceDigest is equal for serial outcomes that require the same orders.
func (m *mask) sequenceDigest(o *outcome) (sum uint64) {
	shapes := m.callShapes(o)
	for _, s := range o.sequences() {
		if s.required {
			sum += combine(shapes[s.first], shapes[s.then])
		}
	}
	return sum
}

// tolerated names two calls that out makes the other way round, where that is
// taken as right, or returns "".
func (o *oracle) tolerated(out *outcome, allowed allowance) (name string) {
	for r := range o.alike(out, allowed) {
		s := o.mask.swapped(out, r.outcome, false)
		if s == nil {
			return ""
		}
		d := difference{mask: &o.mask}
		name = d.address(&r.calls[s.then].record) + " before " + d.address(&r.calls[s.first].record)
	}
	return name
}

func (d diagnosis) calledOutOfOrder() *finding {
	s := d.mask.swapped(d.got, d.want, true)
	if s == nil {
		return nil
	}
	tell := func(i int) string {
		r := &d.want.calls[i].record
		return d.describe(r, slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool { return f.name == "key" }))
	}
	return &finding{model.OutOfOrder, nil, fmt.Sprintf("two calls for key %s %s\n%s\ncame before %s", s.key, changedPlaces, tell(s.then), tell(s.first))}
}
