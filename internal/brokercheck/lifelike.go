package brokercheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

// Short names keep runs fast and stories plain, but a broker that cuts or
// mangles names passes with them. So in a lifelike run each id and key is spelled
// out on its way to the broker, and shortened again on its way back.

// A form is a kind of name that users have. Its names differ only in one
// character near the start, or in a number at the very end.
type form struct {
	what, format string
	starts       [2]string
}

var forms = [...]form{
	{"that are UUIDs", "5f0c9a2%s-7b1d-4c3e-9a52-6f0e8d41%04d", [2]string{"e", "f"}},
	{"of 100 bytes", "tenant-%s:invoice.paid:" + strings.Repeat("eu_west.", 9) + "no%04d", [2]string{"q", "Q"}},
	{"with spaces and non-ASCII letters", "caf%s 注文 'O’Neil' 📦 %d", [2]string{"é", "è"}},
	{"of 19 digits", "1%s0000000000000%04d", [2]string{"8", "9"}}, // a float64 cannot tell them apart
	{"of 300 bytes", "/%s" + strings.Repeat("/region/eu-west-1/zone", 13) + "/orders/%04d", [2]string{"a", "b"}},
}

const (
	// Three ids in a row share a form, which is the fewest that differ at either end.
	idsPerForm = 3
	// lifelikeMessages takes each form twice, with different keys. Later messages keep their short ids.
	lifelikeMessages = 2 * idsPerForm * len(forms)
	lifelikeRuns     = 200
	// rejections is how many publishes must fail in a row before their names are taken for the cause.
	rejections = 6
)

func formOfID(n int) int { return n / idsPerForm % len(forms) }

// A spelling holds the long names by the short ones, and the reverse.
type spelling struct{ long, short map[string]string }

var spellings = sync.OnceValue(func() spelling {
	s := spelling{map[string]string{}, map[string]string{}}
	add := func(short string, f form, n int) {
		long := fmt.Sprintf(f.format, f.starts[n%2], n/2)
		s.long[short], s.short[long] = long, short
	}
	for n, id := range names().ids[:lifelikeMessages] {
		add(id, forms[formOfID(n)], n%idsPerForm+n/(idsPerForm*len(forms))*4)
	}
	for n, f := range forms { // further keys stay short
		add(names().keys[n], f, 1000)
	}
	return s
})

func translate(m model.Message, by map[string]string) model.Message {
	m.ID, m.Key = cmp.Or(by[m.ID], m.ID), cmp.Or(by[m.Key], m.Key)
	return m
}

// spelled returns m as the broker knows it.
func (w *world) spelled(m model.Message) model.Message {
	if !w.load.Lifelike {
		return m
	}
	return translate(m, spellings().long)
}

// shortened returns m as the run knows it. A name that was mangled stays so.
func (w *world) shortened(m model.Message) model.Message {
	if !w.load.Lifelike {
		return m
	}
	return translate(m, spellings().short)
}

// spelledAll returns msgs as the broker knows them.
func (w *world) spelledAll(msgs []model.Message) []model.Message {
	if w.load.Lifelike {
		msgs = slices.Clone(msgs)
		for i, m := range msgs {
			msgs[i] = w.spelled(m)
		}
	}
	return msgs
}

// delivery returns t as the broker handed it out.
func (w *world) delivery(t *turn) model.Delivery {
	d := t.Delivery
	d.Message = w.spelled(d.Message)
	return d
}

// accepted is the situation that a message with an id of this form was stored.
// The next bit says the same of a key.
func accepted(form int) Situation { return 1 << (64 - 2*len(forms) + 2*form) }

// acceptedHeaders is the same for a kind of awkward headers.
func acceptedHeaders(kind int) Situation { return accepted(0) >> (len(awkwardKinds) - kind) }

// noteAccepted follows the storing of message n. The caller holds the lock.
func (w *world) noteAccepted(n int) {
	if kind := w.load.awkwardKindOf(n); kind >= 0 {
		w.situations |= acceptedHeaders(kind)
		return
	}
	if n < lifelikeMessages {
		w.situations |= accepted(formOfID(n))
	}
	if form := slices.Index(names().keys[:len(forms)], w.messages[n].Key); form >= 0 {
		w.situations |= accepted(form) << 1
	}
}

// rejected follows the nth failure in a row. There are few, so each counts as
// progress: a client may take long over each, as one does that retries by itself.
func (p *publisher) rejected(n int) {
	p.mu.Lock()
	p.progress++
	p.mu.Unlock()
	if n == rejections {
		p.tell(p.actor.Name(), "gives up", chaos.None)
		p.batch, p.index = p.batch[:0], p.index[:0]
	}
}

// Lifelike searches a little more, with ids and keys as users have them, and
// with awkward headers. A broker may reject any: those are returned.
func (s *System) Lifelike(ctx context.Context, cfg search.Config) (res search.Result[Workload], rejected []string) {
	system := lifelike{*s, cfg.Live}
	cfg.Schedules, cfg.For = min(lifelikeRuns, 1+cmp.Or(cfg.Schedules, 1<<20)/8), 0
	headers := s.Guarantees.Has(model.KeepsHeaders)
	if headers {
		cfg.Schedules *= 2
	}
	cfg.Shard, cfg.Progress, cfg.Tuning = search.Shard{}, nil, search.Tuning{}
	if cfg.Live {
		cfg.Schedules, cfg.Workers = 1, 1
	}
	if s.Server != nil {
		system.Server = undisturbed{s.Server}
	}
	res = search.Run(ctx, &system, cfg)
	note := func(accepted Situation, what string) {
		if res.Situations[accepted.Bit()] == 0 && res.Failure == nil && res.Err == nil {
			rejected = append(rejected, what)
		}
	}
	for i, f := range forms {
		note(accepted(i), "ids "+f.what)
		note(accepted(i)<<1, "keys "+f.what)
	}
	for i, kind := range awkwardKinds {
		if headers {
			note(acceptedHeaders(i), "headers "+kind.what)
		}
	}
	return res, rejected
}

// undisturbed spares a server its faults, which take seconds each.
type undisturbed struct{ chaos.Server }

func (undisturbed) Faults() chaos.Faults { return chaos.Faults{} }

type lifelike struct {
	System
	// once says that there is one run, on real time, and no sweep.
	once bool
}

// everyForm sends each message alone, so that one which is rejected takes no other with it.
func (s *lifelike) everyForm() Workload {
	w := Workload{
		Messages: lifelikeMessages, Publishers: 1, Subscriptions: 1, Consumers: 2, Keys: len(forms) + 2,
		Batch: 1, Prefetch: 2, Poison: idsPerForm + 1, Lifelike: true,
	}
	if s.Guarantees.Has(model.KeepsHeaders) {
		w.Messages, w.Awkward = w.Messages+len(awkwardKinds), true
	}
	return w
}

func (s *lifelike) Sweeps() []Workload { return []Workload{s.everyForm()} }

func (s *lifelike) Draw(seed uint64) Workload {
	if s.once {
		return s.everyForm()
	}
	w := s.System.Draw(seed)
	if w.Messages, w.Lifelike = lifelikeMessages/2, true; w.Headers {
		w.Messages, w.Lifelike, w.Awkward = len(awkwardKinds), false, true
	}
	if w.Poison > 0 {
		w.Poison = 1 + int(seed%uint64(w.Messages))
	}
	return w
}

// Spelling tells how the broker knew the message with this id, which it may have
// mangled. It returns "" unless the run was lifelike.
func (w Workload) Spelling(id string) string {
	if !w.Lifelike {
		return ""
	}
	n, best := indexOf(id, w.Messages), 0
	if n < 0 {
		n = w.Messages - 1
		for i, short := range names().ids[:w.Messages] {
			long, same := spellings().long[short], 0
			for same < min(len(id), len(long)) && id[same] == long[same] {
				same++
			}
			if same > best {
				n, best = i, same
			}
		}
	}
	m := w.message(n)
	long := translate(m, spellings().long)
	return fmt.Sprintf(`the story shortens ids and keys: the broker was given %s as "%s", with the key "%s"`, m.ID, story.Name(long.ID), story.Name(long.Key))
}
