package history

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A recordedSub finds out about dead letters, which no call reports. It must do
// so before the next message of the key takes effect, or that message would
// seem to have overtaken the dead one once it is revived.
type recordedSub struct {
	recorder *Recorder
	name     string

	// mu is held across calls to letters, so that a reading of the queue is
	// never recorded after a revive that it came before.
	mu      sync.Mutex
	letters model.DeadLetterer         // or nil
	dead    map[string]bool            // by id: recorded as dead
	open    map[string]map[string]bool // by key and id: received, and neither acked nor dead
}

// received looks for dead letters if a key moves on past an unsettled message.
func (s *recordedSub) received(ctx context.Context, ds []model.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.letters == nil {
		return
	}
	for _, d := range ds {
		if open := s.open[d.Key]; len(open) > 0 && !open[d.ID] {
			// The deliveries are in hand even if ctx has just ended.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			err := s.poll(ctx)
			cancel()
			if err != nil {
				s.recorder.Record(model.Event{Op: model.OpStep, Sub: s.name, By: "recorder", Note: &model.Note{
					Text: "cannot read the dead letters, so a dead line may be late",
				}})
			}
			break
		}
	}
	for _, d := range ds {
		if d.Key == "" {
			continue
		}
		if s.open[d.Key] == nil {
			s.open[d.Key] = map[string]bool{}
		}
		s.open[d.Key][d.ID] = true
	}
}

func (s *recordedSub) acked(ds []model.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range ds {
		s.settle(d.Message)
	}
}

func (s *recordedSub) settle(m model.Message) {
	if delete(s.open[m.Key], m.ID); len(s.open[m.Key]) == 0 {
		delete(s.open, m.Key)
	}
}

func (s *recordedSub) recordDead(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.letters == nil {
		return nil
	}
	return s.poll(ctx)
}

func (s *recordedSub) poll(ctx context.Context) error {
	for limit := len(s.dead) + 64; ; limit *= 2 {
		letters, err := s.letters.DeadLetters(ctx, s.name, limit)
		if err != nil {
			return fmt.Errorf("history: read the dead letters of %q: %w", s.name, err)
		}
		for _, m := range letters {
			if s.settle(m); !s.dead[m.ID] {
				s.dead[m.ID] = true
				s.recorder.Record(model.Event{Op: model.OpDead, ID: m.ID, Sub: s.name})
			}
		}
		if len(letters) < limit {
			return nil
		}
	}
}

// revive records before the call. If that fails, the next poll finds the
// messages dead again.
func (s *recordedSub) revive(ctx context.Context, by string, ids []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.poll(ctx); err != nil {
		return err
	}
	for _, id := range ids {
		if s.dead[id] {
			delete(s.dead, id)
			s.recorder.Record(model.Event{Op: model.OpRevive, ID: id, Sub: s.name, By: by})
		}
	}
	return s.letters.Revive(ctx, s.name, ids...)
}
