package broker_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ackward-dev/ackward/impl/broker"
)

// FuzzOpen replaces one file of the fixture. Whatever it holds, Open either
// refuses and changes nothing, or gives a broker that can be drained, compacted
// and opened again.
func FuzzOpen(f *testing.F) {
	entries, err := os.ReadDir("testdata/v1")
	check(f, err)
	fixture := image{}
	for i, e := range entries {
		content, err := os.ReadFile(filepath.Join("testdata/v1", e.Name()))
		check(f, err)
		fixture[e.Name()] = string(content)
		f.Add(uint8(i), content, true)
		f.Add(uint8(i), content[:len(content)/2], false)
	}
	names := slices.Sorted(maps.Keys(fixture))

	f.Fuzz(func(t *testing.T, file uint8, content []byte, checksums bool) {
		name := names[int(file)%len(names)]
		im := fixture.with(name, string(content))
		if checksums && name == "state" {
			im[name] = withChecksum(slices.Clone(content[:max(len(content)-4, 0)]))
		} else if checksums {
			im[name] = string(broker.Reseal(name, content))
		}
		d := im.disk(t)
		b, err := broker.OpenDisk(d, smallLog())
		if err != nil {
			if !errors.Is(err, broker.ErrDamaged) && !errors.Is(err, broker.ErrVersion) || !maps.Equal(im, imageOf(t, d)) {
				t.Fatalf("%v, or the files changed", err)
			}
			return
		}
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
