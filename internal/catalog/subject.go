package catalog

import (
	"context"
	"fmt"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// Subject returns a target on a server as the harness checks it: against the
// guarantees of the safe configuration, whatever this one declares.
func (t *Target) Subject() props.Broker {
	return props.Broker{
		Name: t.name, Server: t.Chaos(), Guarantees: t.Guarantees(),
		Open: func(ctx context.Context, s props.Setup) (model.Broker, error) {
			return t.Open(ctx, Setup{Prefix: s.Prefix, Lease: s.Lease, MaxAttempts: s.MaxAttempts})
		},
	}
}

// Describe says in a line which server this is, and what its configuration gives up.
func (t *Target) Describe() string {
	line := fmt.Sprintf("this was a private %s %s", t.title, t.Version())
	if t.server == nil {
		line = fmt.Sprintf("this was your own %s, which was neither killed nor paused", t.title)
	}
	if lacks := t.safe &^ t.declared; lacks != 0 {
		line += "; as it is configured, the adapter does not promise: " + lacks.String()
	}
	return line
}
