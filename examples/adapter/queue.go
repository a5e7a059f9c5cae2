// Package adapter shows how to check a home-made queue: queue.go is the queue,
// adapter.go makes it a broker, and the test checks it.
package adapter

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Queue hands each job to one worker, and to another if the first does not
// finish it in time. It keeps no order.
//
// It could as well use package time and a select. Waiting on the clock that it
// is given lets the check choose who wakes first, and so replay exactly.
type Queue[T any] struct {
	clock   model.Clock
	timeout time.Duration

	mu      sync.Mutex
	jobs    []*job[T]
	tickets uint64
	changed chan struct{}
}

type job[T any] struct {
	value  T
	ticket uint64
	due    time.Time
}

// NewQueue returns a queue whose workers have timeout to finish a job.
func NewQueue[T any](clock model.Clock, timeout time.Duration) *Queue[T] {
	return &Queue[T]{clock: clock, timeout: timeout, changed: make(chan struct{})}
}

// Push adds a job.
func (q *Queue[T]) Push(value T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, &job[T]{value: value})
	close(q.changed)
	q.changed = make(chan struct{})
}

// Pop waits for a job, and returns it with the ticket that finishes it.
func (q *Queue[T]) Pop(ctx context.Context) (value T, ticket uint64, err error) {
	for err == nil {
		q.mu.Lock()
		now, changed := q.clock.Now(), q.changed
		next := now.Add(q.timeout)
		for _, j := range q.jobs {
			if !j.due.After(now) {
				q.tickets++
				j.ticket, j.due = q.tickets, now.Add(q.timeout)
				defer q.mu.Unlock()
				return j.value, j.ticket, nil
			}
			if j.due.Before(next) {
				next = j.due
			}
		}
		q.mu.Unlock()
		err = q.clock.Wait(ctx, changed, next)
	}
	return value, 0, err
}

// Done finishes a job. It reports false if the ticket is no longer good.
func (q *Queue[T]) Done(ticket uint64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.jobs)
	q.jobs = slices.DeleteFunc(q.jobs, func(j *job[T]) bool { return j.ticket == ticket })
	return len(q.jobs) < before
}
