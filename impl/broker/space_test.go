package broker_test

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

var fillings = flag.Int("fillings", 16, "seeds for each property of a full disk")

const block = 4 << 10

// A smallDisk has so many blocks, and gives files whole ones, as a tmpfs does.
type smallDisk struct {
	*disk.Disk
	blocks int64
	mu     sync.Mutex
}

type smallFile struct {
	model.File
	disk *smallDisk
}

func (d *smallDisk) used() (blocks int64) {
	names, _ := d.List()
	for _, name := range names {
		if f, err := d.Disk.Open(name); err == nil {
			size, _ := f.Size()
			blocks += (size + block - 1) / block
		}
	}
	return blocks
}

func (d *smallDisk) Create(name string) (model.File, error) {
	f, err := d.Disk.Create(name)
	return smallFile{f, d}, err
}

func (d *smallDisk) Open(name string) (model.File, error) {
	f, err := d.Disk.Open(name)
	return smallFile{f, d}, err
}

func (f smallFile) WriteAt(p []byte, off int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	size, _ := f.Size()
	limit := (size + block - 1) / block * block
	if off+int64(len(p)) > limit {
		limit += max(f.disk.blocks-f.disk.used(), 0) * block
	}
	n, err := f.File.WriteAt(p[:min(max(limit-off, 0), int64(len(p)))], off)
	if err == nil && n < len(p) {
		err = disk.ErrFull
	}
	return n, err
}

// A filling is a broker on a small disk, with a subscription that lags behind another.
type filling struct {
	*testing.T
	rng         *rand.Rand
	disk        *smallDisk
	opts        broker.Options
	broker      *broker.Broker
	size, batch int
	published   int
	acked       map[[2]string]bool // by subscription and id
}

func forEachFilling(t *testing.T, test func(*filling)) {
	for seed := range uint64(*fillings) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			pick := func(from ...int) int { return from[rng.IntN(len(from))] }
			f := &filling{
				T: t, rng: rng, disk: &smallDisk{Disk: disk.New(), blocks: 48 + rng.Int64N(64)},
				size: pick(0, 100, 100, 1000), batch: pick(1, 1, 3, 64), acked: map[[2]string]bool{},
				opts: broker.Options{SegmentSize: pick(4<<10, 16<<10, 32<<10, 0), DedupWindow: pick(-1, 100, 0), MaxAttempts: 2, Backoff: -1},
			}
			f.open()
			subscribe(t, f.broker, "fast")
			subscribe(t, f.broker, "slow")
			test(f)
		})
	}
}

func (f *filling) open() {
	f.opts.Clock = new(handClock)
	f.broker = openDisk(f, f.disk, f.opts)
}

func (f *filling) crash() {
	f.disk.Disk = f.disk.PowerLoss(f.rng.Uint64N(8))
	f.open()
}

func (f *filling) publish() error {
	m := model.Message{ID: fmt.Sprint("evt-", f.published), Topic: "t", Key: fmt.Sprint(f.published % 100), Payload: make([]byte, f.size)}
	err := f.broker.Publish(ctx, m)
	if err == nil {
		f.published++
	} else {
		wantError(f, err, broker.ErrDiskFull, disk.ErrFull)
	}
	return err
}

// fill returns how many messages fitted.
func (f *filling) fill() (n int) {
	for f.publish() == nil {
		n++
	}
	return n
}

// drain acks what sub is owed, and calls between after each ack.
func (f *filling) drain(sub string, between func()) {
	for c, of, into := model.Consumer(nil), (*broker.Broker)(nil), make([]model.Delivery, f.batch); ; between() {
		if of != f.broker {
			c, of = subscribe(f, f.broker, sub), f.broker
		}
		n, err := c.Receive(ctx, into)
		if errors.Is(err, errWouldBlock) {
			return
		}
		check(f, errors.Join(err, c.Ack(ctx, into[:n]...)))
		for _, d := range into[:n] {
			if f.acked[[2]string{sub, d.ID}] {
				f.Fatalf("%s came again to %s after its ack", d.ID, sub)
			}
			f.acked[[2]string{sub, d.ID}] = true
		}
	}
}

func TestAcksGoOnWhileTheDiskIsFull(t *testing.T) {
	forEachFilling(t, func(f *filling) {
		fitted, publishes, crashes := f.fill(), f.rng.IntN(2) == 0, f.rng.IntN(2) == 0
		meddle := func() {
			if publishes && f.rng.IntN(50) == 0 {
				_ = f.publish() // it takes whatever room there is
			}
			if crashes && f.rng.IntN(200) == 0 {
				f.crash()
			}
		}
		f.drain("fast", meddle)
		if f.rng.IntN(2) == 0 {
			f.drain("slow", meddle)
			f.drain("fast", func() {})
			if len(f.acked) != 2*f.published {
				f.Fatalf("%d acks for %d messages", len(f.acked), f.published)
			}
		}
		check(f, f.broker.Unsubscribe(ctx, "slow"))
		if again := f.fill(); again < fitted/4 { // the dedup window has grown
			f.Errorf("%d messages fitted at first, and %d afterwards", fitted, again)
		}
	})
}

// Dead letters take room in the state file, so a disk can be too full for them.
func TestUnsubscribeFreesADiskThatFailuresHaveFilled(t *testing.T) {
	forEachFilling(t, func(f *filling) {
		f.fill()
		for _, sub := range []string{"fast", "slow"} {
			c, err := f.broker.Subscribe(ctx, "t", sub)
			for into, n, failures := make([]model.Delivery, f.batch), 0, 0; err == nil && failures < 20; {
				if n, err = c.Receive(ctx, into); err == nil && c.Nack(ctx, into[:n]...) != nil {
					failures++
				}
			}
		}
		f.crash()
		_ = f.broker.Unsubscribe(ctx, "slow") // the dead letters of the other may not fit
		check(f, f.broker.Unsubscribe(ctx, "fast"))
		f.crash()
		if stats := f.broker.Stats(); len(stats) > 0 {
			f.Errorf("%+v", stats)
		}
		check(f, f.publish())
	})
}

func TestConcurrentAcksGoOnWhileTheDiskIsFull(t *testing.T) {
	f := &filling{T: t, disk: &smallDisk{Disk: disk.New(), blocks: 100}, size: 100}
	f.broker = openDisk(t, f.disk, broker.Options{SegmentSize: 32 << 10})
	subscribe(t, f.broker, "fast")
	subscribe(t, f.broker, "slow")
	var left atomic.Int64
	left.Store(int64(f.fill()))
	var all sync.WaitGroup
	for range 8 {
		c := subscribe(t, f.broker, "fast")
		all.Go(func() {
			for into := make([]model.Delivery, 1); left.Add(-1) >= 0; {
				_, err := c.Receive(ctx, into)
				if err = errors.Join(err, c.Ack(ctx, into...)); err != nil {
					t.Error(err)
					_ = f.broker.Close() // which ends the others
					return
				}
			}
		})
	}
	all.Wait()
	check(t, f.broker.Close())
}

// The first release left v1-full-disk.zip on a tmpfs of 400 KB, where its acks and
// its Unsubscribe had come to fail. It had confirmed 1,750 messages, and fast had acked 352.
func wedged(t *testing.T) *filling {
	archive, err := zip.OpenReader("testdata/v1-full-disk.zip")
	check(t, err)
	defer archive.Close()
	d := imageOfFS(t, archive).disk(t)
	for name := range imageOf(t, d) {
		f, err := d.Open(name)
		check(t, errors.Join(err, f.Sync(), d.SyncDir()))
	}
	return &filling{
		T: t, rng: rand.New(rand.NewPCG(1, 0)), disk: &smallDisk{Disk: d, blocks: 100}, opts: broker.Options{SegmentSize: 16 << 10},
		batch: 1, published: 1750, acked: map[[2]string]bool{},
	}
}

func TestADirectoryWithoutAFreeByteIsRescued(t *testing.T) {
	for name, free := range map[string]func(*filling){
		"acks": func(f *filling) { f.drain("fast", func() {}); f.drain("slow", func() {}) },
		"unsubscribe": func(f *filling) {
			check(f, errors.Join(f.broker.Unsubscribe(ctx, "slow"), f.broker.Unsubscribe(ctx, "fast")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := wedged(t)
			if f.disk.used() != f.disk.blocks {
				t.Fatalf("only %d blocks are used", f.disk.used())
			}
			f.open()
			f.crash()
			if s := f.broker.Stats(); s[0].Backlog != 1750-352 || s[1].Backlog != 1750 {
				t.Fatalf("%+v", s)
			}
			free(f)
			if f.fill() < 1000 {
				t.Errorf("only %d messages fitted afterwards", f.published-1750)
			}
		})
	}
}

func TestAnInterruptedRescueLosesNoMessage(t *testing.T) {
	for n := 0; ; n++ {
		for seed := range uint64(5) {
			f := wedged(t)
			strike := crash(f.disk.Disk)
			if seed == 4 {
				strike = func() disk.Fault { return disk.Full }
			}
			struck := at(f.disk.Disk, n, strike)
			if _, _ = broker.OpenDisk(f.disk, f.opts); !*struck {
				return
			}
			f.disk.Disk = f.disk.PowerLoss(seed)
			f.open()
			// Only a crash may undo acks.
			if s := f.broker.Stats(); s[0].Backlog < 1750-352 || s[1].Backlog != 1750 || seed == 4 && s[0].Backlog != 1750-352 {
				t.Fatalf("call %d, seed %d: %+v", n, seed, s)
			}
			check(t, f.broker.Unsubscribe(ctx, "slow"))
		}
	}
}
