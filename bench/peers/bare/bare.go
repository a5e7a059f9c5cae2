// Package bare has the baselines: hand-tuned loops on a Go channel, on a file,
// and on each real broker's own client. They use neither ackward's harness nor
// its brokers, and check nothing.
package bare

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// The load of the harness's defaults.
const (
	payloadSize = 128
	keyCount    = 1024
	receiveSize = 256
)

// A Queue is one new queue on a server.
type Queue interface {
	// send publishes messages and waits for their confirms. Many goroutines call it.
	send(ctx context.Context, msgs []message) error
	// consume receives and acks until ctx ends, and reports each number acked.
	consume(ctx context.Context, acked func(int)) error
	// drop deletes the queue and disconnects.
	drop(ctx context.Context) error
}

// An Open makes a queue with a name that is new on the server.
type Open func(ctx context.Context, url, name string) (Queue, error)

type message struct {
	id, key string
	payload []byte
}

// A Load has the meaning that the harness gives its own fields of these names.
type Load struct {
	Batch, Publishers, InFlight int
	For                         time.Duration
}

// Rate returns the messages acked each second, after a warm-up of a fifth of the time.
func Rate(ctx context.Context, open Open, url string, l Load) (rate float64, err error) {
	name := "bare" + strconv.FormatUint(rand.Uint64()>>32, 36)
	q, err := open(ctx, url, name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, q.drop(context.WithoutCancel(ctx))) }()

	errDone := errors.New("done")
	group, running := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(int64(l.InFlight))
	var acked atomic.Int64
	flowing := make(chan struct{})
	group.Go(func() error {
		return q.consume(running, func(n int) {
			if room.Release(int64(n)); n > 0 && acked.Add(int64(n)) == int64(n) {
				close(flowing)
			}
		})
	})
	for p := range l.Publishers {
		group.Go(func() error {
			return publish(running, q, room, name+"-"+strconv.Itoa(p)+"-", p*keyCount/l.Publishers, l.Batch)
		})
	}
	group.Go(func() error {
		select {
		case <-flowing:
		case <-time.After(time.Minute):
			return errors.New("no message arrived in a minute")
		case <-running.Done():
		}
		sleep(running, l.For/5)
		began, before := time.Now(), acked.Load()
		sleep(running, l.For*4/5)
		rate = float64(acked.Load()-before) / time.Since(began).Seconds()
		return errDone
	})
	if err := group.Wait(); !errors.Is(err, errDone) {
		return 0, err
	}
	return rate, ctx.Err()
}

var keys, noise = func() (keys [keyCount]string, noise []byte) {
	for i := range keys {
		keys[i] = "k" + strconv.Itoa(10000 + i)[1:]
	}
	noise = make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	return keys, noise
}()

func publish(ctx context.Context, q Queue, room *semaphore.Weighted, prefix string, seq, batch int) error {
	msgs := make([]message, batch)
	for {
		if err := room.Acquire(ctx, int64(batch)); err != nil {
			return err
		}
		for i := range msgs {
			at := seq * payloadSize % len(noise)
			msgs[i] = message{prefix + strconv.Itoa(seq), keys[seq%keyCount], noise[at : at+payloadSize]}
			seq++
		}
		if err := q.send(ctx, msgs); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A bell lets a consumer sleep until a publisher in this process has sent more.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

func (b bell) wait(ctx context.Context) {
	select {
	case <-b:
	case <-ctx.Done():
	}
}
