package broker_test

import (
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
	"github.com/ackward-dev/ackward/model"
)

// FuzzOpen replaces one file of a fixture. Whatever it holds, Open either
// refuses and changes nothing, or gives a broker that can be drained, compacted
// and opened again.
func FuzzOpen(f *testing.F) {
	type file struct {
		fixture image
		name    string
	}
	var files []file
	for _, dir := range []string{"testdata/v1", "testdata/v2"} {
		fixture := imageOfFS(f, os.DirFS(dir))
		for _, name := range slices.Sorted(maps.Keys(fixture)) {
			content := []byte(fixture[name])
			f.Add(uint8(len(files)), content, true)
			f.Add(uint8(len(files)), content[:len(content)/2], false)
			files = append(files, file{fixture, name})
		}
	}

	f.Fuzz(func(t *testing.T, n uint8, content []byte, checksums bool) {
		fixture, name := files[int(n)%len(files)].fixture, files[int(n)%len(files)].name
		im := fixture.with(name, string(content))
		if checksums && name == "state" {
			im[name] = withChecksum(slices.Clone(content[:max(len(content)-4, 0)]))
		} else if checksums {
			im[name] = string(broker.Reseal(name, content))
		}
		d := im.disk(t)
		opts := smallLog()
		b, err := broker.OpenDisk(d, opts)
		if err != nil {
			if !errors.Is(err, broker.ErrDamaged) && !errors.Is(err, broker.ErrVersion) || !maps.Equal(im, imageOf(t, d)) {
				t.Fatalf("%v, or the files changed", err)
			}
			return
		}
		opts.Clock.(*handClock).advance(model.MaxDelay)
		for _, s := range b.Stats() {
			c, err := b.Subscribe(ctx, s.Topic, s.Subscription)
			check(t, err)
			for left := s.Backlog; left > 0; {
				ds, err := poll(c)
				if check(t, errors.Join(err, c.Ack(ctx, ds...))); len(ds) == 0 {
					t.Fatalf("%d messages of %+v do not come", left, s)
				}
				left -= len(ds)
			}
		}
		before := b.Stats()
		check(t, b.Close())
		if after := openDisk(t, d, smallLog()).Stats(); !slices.Equal(before, after) {
			t.Fatalf("closed with %+v, and opened with %+v", before, after)
		}
	})
}
