package servicecheck

import (
	"context"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam"
)

// Shared returns the run's value of that name.
func (in *Instance) Shared(name string, create func() any) any {
	w := in.world
	w.mu.Lock()
	v, ok := w.shared[name]
	w.mu.Unlock()
	if ok {
		return v
	}
	v = create() // with no lock held, as it may call Shared
	w.mu.Lock()
	defer w.mu.Unlock()
	if first, ok := w.shared[name]; ok {
		return first
	}
	if w.shared == nil {
		w.shared = map[string]any{}
	}
	w.shared[name] = v
	return v
}

// Call makes f a step.
func (in *Instance) Call(ctx context.Context, c Call, f func() error) error {
	t, err := in.Enter(ctx, seam.Step{
		Op: chaos.OpCall, Text: c.Name, Offer: chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost),
		Resource: c.Name, Down: chaos.CallFailed,
	})
	if err != nil {
		return err
	}
	var res seam.Result
	if t.Fault() == chaos.CallFailed {
		res.Err = seam.ErrRefused
	} else if f != nil {
		res.Err = f()
	}
	if res.Err == nil && !c.Ignored {
		res.Effect = &seam.Effect{Name: c.Name, Args: c.Args, Key: c.Key, Repeatable: c.Repeatable, Resource: c.Replaces}
		if c.Ordered {
			res.Effect.Order = seam.InOrder
		}
	}
	if t.Fault() == chaos.CallReplyLost {
		res.Err = seam.ErrTimeout
	}
	t.Leave(res)
	return res.Err
}
