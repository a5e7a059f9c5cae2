package broker_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/chaos/disk"
	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

func TestHeadersGoWhereverTheMessageGoes(t *testing.T) {
	both(t, broker.Options{MaxAttempts: 2, Backoff: -1}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		publish(t, b, "headed1", "a1")
		into := expect(t, c, "headed1", "a1")
		check(t, c.Nack(ctx, into[1], into[0]))
		_, err := c.Receive(ctx, into) // each takes the other's place
		check(t, errors.Join(err, c.Nack(ctx, into...)))
		sameMessages(t, []model.Message{into[0].Message, into[1].Message}, "a1", "headed1")
		expectDead(t, b, "a1", "headed1")
		check(t, b.Revive(ctx, "s", "headed1"))
		expect(t, c, "headed1")
	})
}

func TestHeadersAtTheirLimits(t *testing.T) {
	both(t, broker.Options{}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		c := subscribe(t, b, "s")
		most := map[string]string{}
		for i := range model.MaxHeaders {
			most[fmt.Sprintf("%0*d", model.MaxHeaderName, i)] = "v"
		}
		for i, headers := range []map[string]string{most, {"n": strings.Repeat("\x00", model.MaxHeaderBytes-1)}, {}} {
			m := model.Message{ID: fmt.Sprint(i), Topic: "t", Headers: headers}
			check(t, b.Publish(ctx, m))
			if ds, err := poll(c); err != nil || len(ds) != 1 || !equalMessages(ds[0].Message, m) {
				t.Fatalf("message %d came changed: %v", i, err)
			}
		}
		bad := model.Message{ID: "bad", Topic: "t", Headers: map[string]string{"": "v"}}
		wantError(t, b.Publish(ctx, messages("a1")[0], bad), model.ErrRefused)
		wantError(t, b.PublishAfter(ctx, model.MaxDelay+1, messages("a1")...), broker.ErrTooLarge)
		expect(t, c)
	})
}

func TestHeadersAndDelayedMessagesCountAsBacklog(t *testing.T) {
	both(t, broker.Options{MaxBytes: 100, MaxMessages: 2, RefuseWhenFull: true}, func(t *testing.T, b *broker.Broker, _ *handClock) {
		subscribe(t, b, "s")
		heavy := func(id string) model.Message {
			return model.Message{ID: id, Topic: "t", Headers: map[string]string{"n": strings.Repeat("v", 40)}}
		}
		check(t, b.Publish(ctx, heavy("1")))
		wantError(t, b.Publish(ctx, heavy("2")), broker.ErrFull)
		check(t, b.PublishAfter(ctx, time.Hour, model.Message{ID: "3", Topic: "t"}))
		wantError(t, b.Publish(ctx, model.Message{ID: "4", Topic: "t"}), broker.ErrFull)
		if s := b.Stats()[0]; s.Backlog != 2 || s.Bytes != 1+12+5+1+40+1+12 {
			t.Errorf("%+v", s)
		}
	})
}

func TestADelayedMessageWaitsAndHoldsUpNothing(t *testing.T) {
	both(t, broker.Options{MaxAttempts: 1, Lease: time.Hour}, func(t *testing.T, b *broker.Broker, clock *handClock) {
		c := subscribe(t, b, "s")
		check(t, b.PublishAfter(ctx, time.Minute, messages("a1")...))
		check(t, b.PublishAfter(ctx, time.Second, messages("headed1")...))
		check(t, b.PublishAfter(ctx, 0, messages("a2", "a1")...)) // which repeats an id
		late := subscribe(t, b, "late")
		check(t, c.Ack(ctx, expect(t, c, "a2")...))
		clock.advance(time.Second - 1)
		expect(t, c)
		clock.advance(1)
		check(t, c.Nack(ctx, expect(t, c, "headed1")...))
		check(t, b.Revive(ctx, "s", "headed1"))
		expect(t, c, "headed1")
		clock.advance(time.Minute)
		expect(t, c, "a1")
		expect(t, late)
	})
}

func TestADelayOutlivesRestartsAndCompactions(t *testing.T) {
	d, clock := disk.New(), &handClock{time.Unix(1e9, 1)}
	opts := broker.Options{Clock: clock, SegmentSize: 256}
	b := openDisk(t, d, opts)
	subscribe(t, b, "s")
	check(t, b.PublishAfter(ctx, time.Hour, messages("headed1")...))
	for i := range 30 {
		clock.advance(2*time.Minute - 1)
		d = d.PowerLoss(0)
		b = openDisk(t, d, opts)
		c := subscribe(t, b, "s")
		publish(t, b, fmt.Sprint("headed", i+2))
		check(t, c.Ack(ctx, expect(t, c, fmt.Sprint("headed", i+2))...))
	}
	if names, _ := d.List(); !strings.HasSuffix(names[0], ".pack") {
		t.Errorf("it was never copied: %v", names)
	}
	clock.advance(2 * time.Microsecond)
	expect(t, subscribe(t, b, "s"), "headed1")
}

// A build that knows only version 1 refuses any other, and would take an annex for damage.
func TestTheVersionRisesJustBeforeTheFirstAnnex(t *testing.T) {
	for n := 0; ; n++ {
		for seed := range uint64(3) {
			d := disk.New()
			b := openDisk(t, d, smallLog())
			subscribe(t, b, "s")
			publish(t, b, "a1")
			check(t, b.Close())
			if imageOf(t, d)["state"][8] != 1 {
				t.Fatal("a log without annexes has left version 1")
			}
			b = openDisk(t, d, smallLog())
			struck := at(d, n, crash(d))
			err := b.Publish(ctx, messages("headed1")...)
			im := imageOf(t, d.PowerLoss(seed))
			if stored := strings.Contains(fmt.Sprint(im), "headed1"); stored && im["state"][8] != 2 || err == nil && !stored {
				t.Fatalf("call %d, seed %d: stored %v, in version %d", n, seed, stored, im["state"][8])
			}
			if !*struck {
				return
			}
		}
	}
}

// writeSecondFixture adds annexes to testdata/v1, in a pack and in the log.
func writeSecondFixture(t *testing.T, dir string) {
	d, opts := imageOfFS(t, os.DirFS("testdata/v1")).disk(t), smallLog()
	b := openDisk(t, d, opts)
	c, err := b.Subscribe(ctx, "t", "second")
	check(t, errors.Join(err, b.Unsubscribe(ctx, "s"), b.Unsubscribe(ctx, "late"), b.PublishAfter(ctx, time.Hour, messages("headed1")...)))
	for i := range 10 {
		publish(t, b, fmt.Sprint("a", i))
		check(t, c.Ack(ctx, expect(t, c, fmt.Sprint("a", i))...))
	}
	publish(t, b, "headed2")
	for name, content := range imageOf(t, d) {
		check(t, os.WriteFile(dir+"/"+name, []byte(content), 0o600))
	}
}

// Every later version must open testdata/v2. Never write it again.
func TestOpensFormatVersion2(t *testing.T) {
	if *fixtureDir != "" {
		writeSecondFixture(t, *fixtureDir)
	}
	clock := &handClock{time.Time{}.Add(time.Hour - 1)}
	c := subscribe(t, openDisk(t, imageOfFS(t, os.DirFS("testdata/v2")).disk(t), broker.Options{Clock: clock}), "second")
	expect(t, c, "headed2")
	clock.advance(1)
	expect(t, c, "headed1")
}
