// Package embedded describes our own broker to the harness, with its log on
// the simulated disk.
package embedded

import (
	"context"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// Broker returns the target "memory", which meets every fault up to a kill, or
// "disk", which meets the disk's faults too.
func Broker(name string) (props.Broker, bool) {
	b := props.Broker{Name: name, Open: open, Guarantees: model.AllGuarantees}
	if name == "memory" {
		b.Guarantees &^= model.SurvivesPowerLoss | model.ReportsDamage
	}
	return b, name == "memory" || name == "disk"
}

// open varies the limits, so that a run of ten messages fills the backlog and
// rolls and compacts the log. Saved schedules hold the variant, so what each
// one means stays as it is.
func open(_ context.Context, s props.Setup) (model.Broker, error) {
	options := broker.Options{
		Clock: s.Clock, Yield: s.Yield, Lease: s.Lease, MaxAttempts: s.MaxAttempts,
		SegmentSize: [...]int{2048, 256, 512, 1024}[s.Variant%4],
	}
	if s.Variant&4 != 0 {
		options.MaxMessages, options.RefuseWhenFull = 4, s.Variant&8 != 0
	} else if s.Variant&8 != 0 {
		options.Backoff = -1
	}
	b, err := broker.OpenDisk(s.Disk, options)
	if err != nil {
		return nil, err
	}
	return b, nil
}
