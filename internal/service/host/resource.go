package host

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/engine"
)

// A Seam is a [seam.Seam] whose type of client is forgotten.
type Seam struct {
	name string
	// prefix begins the names of its records.
	prefix string
	open   func() (*resource, error)
}

// A resource is a [seam.Resource] whose type of client is forgotten.
type resource struct {
	untyped
	connect func(seam.Gate) any
	// inspect is nil unless invariants can read it.
	inspect func(func(any)) error
}

type untyped interface {
	Reset(seam.Run) error
	Records(name string) ([]seam.Record, error)
	Close() error
}

// NewSeam returns s for use in a [Spec], with prefix before the names of its records.
func NewSeam[C any](s seam.Seam[C], prefix string) *Seam {
	return &Seam{name: s.Name, prefix: prefix, open: func() (*resource, error) {
		if s.Open == nil {
			return nil, fmt.Errorf("the seam %q has no Open function", s.Name)
		}
		typed, err := s.Open()
		if err != nil {
			return nil, err
		}
		r := &resource{untyped: typed, connect: func(gate seam.Gate) any { return typed.Connect(gate) }}
		if inspector, ok := typed.(seam.Inspector[C]); ok {
			r.inspect = func(f func(any)) error { return inspector.Inspect(func(client C) { f(client) }) }
		}
		return r, nil
	}}
}

// names returns those under which the resource has records, if it can tell.
func (r *resource) names() []string {
	if lister, ok := r.untyped.(seam.Lister); ok {
		return lister.Names()
	}
	return nil
}

// A pool holds the resources that are open, by the names of their seams. It is safe for concurrent use.
type pool struct {
	mu   sync.Mutex
	open map[string]*resource
}

// get opens the resource if need be, in a function that it passes to outside.
func (p *pool) get(s *Seam, outside func(func())) (r *resource, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r = p.open[s.name]; r != nil {
		return r, nil
	}
	if outside(func() { r, err = s.open() }); err == nil {
		p.open[s.name] = r
	}
	return r, err
}

func (p *pool) close() (err error) {
	for _, r := range p.open {
		err = errors.Join(err, r.Close())
	}
	return err
}

// resources are those of a pool that one run has used. They are safe for concurrent use.
type resources struct {
	pool *pool
	run  *engine.Run

	mu      sync.Mutex
	used    map[string]*resource
	shifted bool
}

// get returns the resource of s, which it resets at its first use.
func (rs *resources) get(s *Seam) (*resource, error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.used[s.name]; r != nil {
		return r, nil
	}
	r, err := rs.pool.get(s, rs.run.Outside)
	if err == nil {
		err = r.Reset(rs.run)
	}
	if err == nil && rs.shifted {
		err = r.shift()
	}
	if err == nil {
		rs.used[s.name] = r
	}
	return r, err
}

// shift moves the sequences of every resource, also of those that are first used later.
func (rs *resources) shift() (err error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.shifted = true
	for _, r := range rs.used {
		err = errors.Join(err, r.shift())
	}
	return err
}

func (r *resource) shift() error {
	if sequencer, ok := r.untyped.(seam.Sequencer); ok {
		return sequencer.ShiftSequences()
	}
	return nil
}
