package chaos_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/chaos"
)

// many is defined from the last name to the first, and is more than a byte can number.
var many = func() (all []chaos.Fault) {
	for i := 300; i > 0; i-- {
		all = append(all, chaos.NewFault(fmt.Sprintf("test-%03d", i), "it fails", chaos.Refused))
	}
	return all
}()

func TestSetsAgreeWithMaps(t *testing.T) {
	universe := append([]chaos.Fault{chaos.Pause, chaos.PublishLost, chaos.ConnectionReset, many[150], many[299]}, many[:9]...)
	type pair struct {
		set chaos.Faults
		// The member None stands for the faults outside the universe.
		members map[chaos.Fault]bool
	}
	rapid.Check(t, func(t *rapid.T) {
		all := pair{chaos.AllFaults, map[chaos.Fault]bool{chaos.None: true}}
		for _, f := range universe[1:] {
			all.members[f] = true
		}
		pairs := []pair{{members: map[chaos.Fault]bool{}}, all}
		for range 12 {
			a, b := rapid.SampledFrom(pairs).Draw(t, "a"), rapid.SampledFrom(pairs).Draw(t, "b")
			next := pair{members: maps.Clone(a.members)}
			switch rapid.IntRange(0, 3).Draw(t, "operation") {
			case 0:
				faults := rapid.SliceOfN(rapid.SampledFrom(universe), 0, 4).Draw(t, "faults")
				next.set = a.set.With(faults...)
				for _, f := range faults {
					next.members[f] = true
				}
			case 1:
				next.set = a.set.Union(b.set)
				maps.Copy(next.members, b.members)
			case 2:
				next.set = a.set.Intersect(b.set)
				maps.DeleteFunc(next.members, func(f chaos.Fault, _ bool) bool { return !b.members[f] })
			case 3:
				next.set = a.set.Minus(b.set)
				maps.DeleteFunc(next.members, func(f chaos.Fault, _ bool) bool { return b.members[f] })
			}
			listed := next.set.Slice()
			for _, f := range universe {
				if next.set.Has(f) != next.members[f] || slices.Contains(listed, f) != next.members[f] {
					t.Fatalf("%v is wrong about %v", next.set, f)
				}
			}
			if next.set.Has(many[77]) != next.members[chaos.None] || next.set.Empty() != (len(next.members) == 0) || next.set.Len() != len(listed) {
				t.Fatalf("%v is not %v", next.set, next.members)
			}
			for _, other := range pairs {
				if (other.set == next.set) != maps.Equal(other.members, next.members) {
					t.Fatalf("== is wrong about %v and %v", other.set, next.set)
				}
			}
			pairs = append(pairs, next)
		}
	})
}

func TestASetsOrderDoesNotDependOnWhenItsFaultsWereDefined(t *testing.T) {
	set := chaos.SetOf(many[0], chaos.Crash, many[299], chaos.None, chaos.AckLost)
	if got, want := set.String(), "[ack-lost crash test-001 test-300]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if f, _ := set.Draw(2); f != many[299] {
		t.Errorf("drew %s as the third", f)
	}
}

func TestSetsAreCombinedWithoutAllocating(t *testing.T) {
	own, kept := chaos.SetOf(many[3], many[70]), chaos.SetOf(many[3])
	if n := testing.AllocsPerRun(100, func() {
		if own.With(chaos.Crash, many[3]).Intersect(chaos.AllFaults).Minus(own.Minus(own)).Intersect(kept) != kept {
			t.Error("the wrong set")
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAFaultIsDefinedOnceFromAnyGoroutine(t *testing.T) {
	before := chaos.AllFaults.Minus(chaos.SetOf(many[0]))
	var got [8]chaos.Fault
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() { got[i] = chaos.NewFault(fmt.Sprint("late-", i%2), "it is late", chaos.Slow) })
	}
	wg.Wait()
	for i, f := range got {
		m, err := chaos.ParseMove(fmt.Sprintf("late-%d at a request 1", i%2))
		if err != nil || m.Fault != f || m.Op != chaos.OpRequest || f.Class() != chaos.Slow || f.Phrase() != "it is late" || !before.Has(f) {
			t.Errorf("fault %d is %s, and its move reads as %v, %v", i, f, m, err)
		}
	}
}

func TestABadDefinitionPanicsWithItsCause(t *testing.T) {
	for _, c := range []struct {
		name, phrase string
		class        chaos.Class
		want         string
	}{
		{"", "x", 0, "not a name"}, {"two words", "x", 0, "not a name"}, {"Caps", "x", 0, "not a name"}, {"a-", "x", 0, "not a name"},
		{"a\n", "x", 0, "not a name"}, {"none", "x", 0, "not a name"}, {"end", "x", 0, "not a name"}, {"input", "x", 0, "not a name"},
		{"mute", " ", 0, "needs a phrase"}, {"wordy", "a\nb", 0, "needs a phrase"}, {"odd", "x", 9, "unknown class"},
		{"ack-lost", "x", 0, "already defined"}, {"test-001", "it fails", chaos.Slow, "already defined"},
	} {
		func() {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.Contains(p, c.want) {
					t.Errorf("%q: got %s, want %s", c.name, p, c.want)
				}
			}()
			chaos.NewFault(c.name, c.phrase, c.class)
		}()
	}
}

// A seam defines its faults once, and offers them beside the built-in ones.
func ExampleNewFault() {
	timeout := chaos.NewFault("kv-timeout", "it writes, but the store times out", chaos.Unknown)

	offer := chaos.SetOf(timeout, chaos.CallFailed)
	fmt.Println(offer, chaos.AllFaults.Has(timeout))
	fmt.Println(chaos.Move{Actor: "warehouse/1", Op: chaos.OpCall, Nth: 2, Fault: timeout})
	// Output:
	// [call-failed kv-timeout] true
	// kv-timeout at warehouse/1 call 2
}
