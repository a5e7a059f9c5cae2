package zoo

import (
	"context"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A member is a consumer of a queue.
type member struct {
	*queue
	line *line
}

func (m *member) Receive(ctx context.Context, into []model.Delivery) (int, error) {
	for {
		m.sweep()
		n, wake, due := m.take(into)
		if n > 0 {
			return n, nil
		}
		m.Yield()
		if m.flaw == missesWakeUp {
			m.mu.Lock()
			wake = m.changed
			m.mu.Unlock()
		}
		err := m.Clock.Wait(ctx, wake, due)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			if m.wakesOne && m.flaw != dropsSignalOnLeaving {
				m.line.nudge()
			}
			return 0, err
		}
	}
}

// sweep finds the ended leases, and then puts their messages back.
func (m *member) sweep() {
	m.mu.Lock()
	ended := map[*entry]uint64{}
	var order []*entry
	for _, e := range m.line.entries {
		if e.receipt != 0 && !m.Clock.Now().Before(e.until) {
			ended[e], order = e.receipt, append(order, e)
		}
	}
	m.mu.Unlock()
	if len(order) == 0 {
		return
	}
	m.Yield()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range order {
		if m.flaw == sweepsBlindly && !slices.Contains(m.line.entries, e) {
			m.line.entries = slices.Insert(m.line.entries, 0, e)
		}
		if e.receipt == ended[e] && slices.Contains(m.line.entries, e) {
			m.release(e, m.flaw == expiresToBack)
		}
	}
}

func (m *member) release(e *entry, toBack bool) {
	e.holder, e.receipt = nil, 0
	if e.failures++; toBack || m.flaw == thirdFailureToBack && e.failures == 3 {
		m.line.entries = append(slices.DeleteFunc(m.line.entries, func(other *entry) bool { return other == e }), e)
	}
	m.wake()
}

// take leases the first free message of each key. If there is none it returns
// what to wait for.
func (m *member) take(into []model.Delivery) (n int, wake <-chan struct{}, due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	blocked := map[string]bool{}
	for _, e := range m.line.entries {
		if e.receipt != 0 && (due.IsZero() || e.until.Before(due)) {
			due = e.until
		}
		if e.receipt == 0 && !blocked[e.Key] && n < len(into) && m.owns(e.Key) {
			into[n] = m.lend(e)
			n++
		}
		// The mistake is to trust that only a key's owner can hold its messages.
		overlooked := m.flaw == movesBusyKey && e.holder != nil && e.holder != m
		blocked[e.Key] = blocked[e.Key] || e.Key != "" && !overlooked
	}
	if m.flaw == removesAtDelivery {
		m.line.entries = slices.DeleteFunc(m.line.entries, func(e *entry) bool { return e.receipt != 0 })
	}
	if !m.wakesOne {
		return n, m.changed, due
	}
	left := slices.ContainsFunc(m.line.entries, func(e *entry) bool { return e.receipt == 0 })
	if n > 0 && (left || m.flaw != watcherLeaves && m.flaw != holderWatches) {
		m.line.nudge() // another member takes what is left, and watches these leases
	}
	return n, m.line.signal, due
}

func (m *member) lend(e *entry) model.Delivery {
	m.receipts++
	e.holder, e.receipt, e.until = m, m.receipts, m.Clock.Now().Add(m.Lease)
	return model.Delivery{Message: e.Message, Receipt: e.receipt}
}

func (m *member) owns(key string) bool {
	if !m.stickyKeys || key == "" {
		return true
	}
	members := m.line.members
	return members[int(key[len(key)-1])%len(members)] == m
}

func (m *member) Ack(_ context.Context, ds ...model.Delivery) error {
	return m.settle(ds, func(e *entry) error { return m.commit(record{Line: m.line.name, Acked: e.ID}) })
}

func (m *member) Nack(_ context.Context, ds ...model.Delivery) error {
	return m.settle(ds, func(e *entry) error {
		m.release(e, false)
		return nil
	})
}

func (m *member) settle(ds []model.Delivery, do func(*entry) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	errs := make(model.BatchError, len(ds))
	for i, d := range ds {
		errs[i] = model.ErrStale
		at := slices.IndexFunc(m.line.entries, func(e *entry) bool {
			return e.ID == d.ID && (e.receipt == d.Receipt || m.flaw == acceptsStaleAck)
		})
		if at >= 0 {
			errs[i] = do(m.line.entries[at])
		}
	}
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return errs
	}
	return nil
}

// Close leaves what the member holds to its leases.
func (m *member) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.line.members = slices.DeleteFunc(m.line.members, func(other *member) bool { return other == m })
	if m.flaw != dropsSignalOnLeaving && m.flaw != rebalancesSilently && m.flaw != watcherLeaves {
		m.wake()
	}
	return nil
}
