package service

import (
	"time"

	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/internal/service/outcome"
)

// findHeartbeats finds the calls and messages that the service sends again and
// again, alike, though it gets no input. How many there are tells only how long a
// run took. It leaves the service idle for as long as any run may wait.
func (r *runner) findHeartbeats(in host.Input) {
	idle := func(later time.Duration) (sent outcome.Outcome, early int) {
		run := r.serial(host.Case{Items: in}, host.Setting{Start: r.start.Add(later)}, host.Order{Idle: true})
		if len(run.Rests) < 2 {
			return nil, 0
		}
		for _, s := range run.Sent {
			sent = append(sent, s.Record)
		}
		return sent, run.Rests[0].Sends
	}
	all, early := idle(0)
	if len(all) == early {
		return
	}
	// Between them, these starts change every part of a time.
	var samples []outcome.Sample
	for _, later := range []time.Duration{0, 9637*time.Hour + 37*time.Minute + 29123456789, -(1000*time.Hour + 11*time.Minute + 7987654321)} {
		twin, _ := idle(later)
		samples = append(samples, outcome.Sample{Outcome: twin, Source: outcome.Unknown})
		all = all[:min(len(all), len(twin))]
	}
	for i := range samples {
		samples[i].Outcome = samples[i].Outcome[:len(all)]
	}
	p, err := outcome.Learn(all, samples, &r.spec.Rules)
	if err != nil {
		return
	}
	// Work that the schema has left waiting comes to an end.
	late, beats, names := map[*outcome.Record]int{}, map[*outcome.Record]bool{}, map[string]bool{}
	for i := min(early, len(all)); i < len(all); i++ {
		if like := p.Find(&all[i]); like != nil {
			if late[like]++; late[like] == 2 {
				beats[like], names[p.Compare(nil).Address(like)] = true, true
			}
		}
	}
	if len(beats) > 0 {
		r.heartbeat = func(sent *outcome.Record) bool { return beats[p.Find(sent)] }
		r.notes = note(r.notes, "left out as heartbeats, since they go on without any input: ", names)
	}
}
