package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// CountsAnswers writes to three replicas and needs two. If it has too few it sends
// to all once more, and goes on counting answers, so one replica can count twice.
// The twin counts replicas.
func CountsAnswers(broken bool) props.Service {
	const replicas, quorum = 3, 2
	type cluster [replicas][]string
	return props.Service{
		Input:  props.Messages("payments", events("a1", "b1")...),
		Broker: patient,
		Start: func(env *props.Env) {
			stores := remoteOf[cluster](env, "cluster")
			env.Subscribe("payments", "archive", func(ctx context.Context, m model.Message) error {
				var confirmed []int
				for range 2 {
					for i := range replicas {
						err := env.Call(ctx, props.Call{Name: fmt.Sprint("write to replica ", i), Ignored: true}, func() error {
							stores.with(func(c *cluster) {
								if !slices.Contains(c[i], m.ID) {
									c[i] = append(c[i], m.ID)
								}
							})
							return nil
						})
						if err == nil && (broken || !slices.Contains(confirmed, i)) {
							confirmed = append(confirmed, i)
						}
					}
					if len(confirmed) >= quorum {
						return nil
					}
				}
				return errors.New("no quorum")
			})
		},
		// What counts is what every quorum of readers would find.
		Observe: observeRemote("cluster", func(c cluster) any {
			copies, safe := map[string]int{}, map[string]bool{}
			for _, id := range slices.Concat(c[:]...) {
				if copies[id]++; copies[id] >= quorum {
					safe[id] = true
				}
			}
			return safe
		}),
	}
}
