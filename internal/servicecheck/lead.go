package servicecheck

import (
	"cmp"
	"slices"
	"time"
)

// A lead is how far ahead of the clock a time was when it was set: the least if
// that was as its run ended, and the most if as it began. An expiry that is
// extended twice has a lead that no delay explains.
type lead struct{ least, most time.Duration }

func (p period) lead(v string) (lead, bool) {
	at, ok := parseTime(v, p.began)
	most := min(max(at.Sub(p.began), -century), century)
	return lead{most - p.lasted, most}, ok
}

// century keeps a lead from overflowing.
const century = 100 * 365 * day

func (l lead) future() bool { return l.least > 0 }

// admits reports whether delays can make l look like other. It leaves room for
// jitter, and a time that was not ahead may also be that of a retry.
func (l lead) admits(other lead) bool {
	slack := day / 2
	if l.future() {
		slack = l.most / 5
	}
	return other.least-slack <= l.most && l.least <= other.most+slack
}

// leadsOf returns the leads of values in order, or nil unless they are all times.
func leadsOf(values []string, p period) (leads []lead) {
	for _, v := range values {
		l, ok := p.lead(v)
		if leads = append(leads, l); !ok {
			return nil
		}
	}
	slices.SortFunc(leads, func(a, b lead) int { return cmp.Compare(a.most, b.most) })
	return leads
}

// learnLeads keeps the leads of two runs on different clocks, if they agree.
func (g *generated) learnLeads(usable bool, first, second []lead) {
	for _, l := range first {
		if !slices.Contains(g.leads, l) {
			g.leads = append(g.leads, l)
		}
	}
	if !usable || first == nil || !slices.EqualFunc(first, second, func(a, b lead) bool { return (a.most - b.most).Abs() < time.Second }) {
		g.leads = nil
	}
}

// leadOf returns the known lead that v has, and whether v may be a time of this field.
func (g *generated) leadOf(v string, p period) (_ lead, fits bool) {
	if g.leads == nil || g.term || p.began.IsZero() {
		return lead{}, true
	}
	own, isTime := p.lead(v)
	if at := slices.IndexFunc(g.leads, func(l lead) bool { return l.admits(own) }); at >= 0 {
		return g.leads[at], true
	}
	return own, !isTime
}

func (g *generated) fits(v string, p period) bool {
	_, fits := g.leadOf(v, p)
	return fits
}
