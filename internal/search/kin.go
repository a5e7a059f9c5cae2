package search

import "github.com/ackward-dev/ackward/chaos"

// The code under test can seldom tell two faults of one kin apart.
var (
	// slowdowns take less than a lease, or renew it, and stalls outlast it.
	slowdowns = chaos.SetOf(chaos.CallSlow, chaos.HandlerRenews)
	stalls    = chaos.SetOf(chaos.Stall, chaos.HandlerSlow, chaos.DeliveryDelayed, chaos.AckDelayed)
	restarts  = chaos.SetOf(chaos.BrokerCrash, chaos.PowerLoss, chaos.TornWrite, chaos.BitFlip, chaos.Crash, chaos.GracefulStop)
	churn     = chaos.SetOf(chaos.ConsumerCrash, chaos.ConsumerLeave, chaos.ConsumerJoin)
	// unheard faults leave one side unaware of what the other has done.
	unheard = chaos.SetOf(chaos.ConfirmLost, chaos.BatchPartial, chaos.PublisherCrash, chaos.DeliveryLost, chaos.DeliveryRepeated,
		chaos.AckLost, chaos.AckRepeated, chaos.CommitReplyLost, chaos.CallReplyLost, chaos.HTTPGatewayTimeout)
)

// basic holds the faults that are placed in their kins by hand. A storm that has
// seen no run draws from them, so that a fault which is only defined changes nothing.
var basic = func() (set chaos.Faults) {
	for f := chaos.PublishLost; f <= chaos.Midnight; f++ {
		set = set.With(f)
	}
	return set
}()

var pauses = chaos.SetOf(chaos.Pause)

// A kin is a kind of faults that are alike.
type kin int

const (
	slowdown kin = iota
	stall
	restart
	churning
	unaware
	failure // the rest: the call does not act, and says so
	noKin
)

var kins = [noKin]chaos.Faults{slowdowns, stalls, restarts, churn, unheard,
	basic.Minus(slowdowns).Minus(stalls).Minus(restarts).Minus(churn).Minus(unheard)}

// kinOf goes by the class of a fault that is not basic. A pause has no kin.
func kinOf(f chaos.Fault) kin {
	for k, members := range kins {
		if members.Has(f) {
			return kin(k)
		}
	}
	switch class := f.Class(); {
	case f == chaos.Pause:
		return noKin
	case class == chaos.Slow:
		return stall
	case class == chaos.Unknown, class == chaos.Partial:
		return unaware
	}
	return failure
}

// ofKin returns the members of set that are of kin k.
func ofKin(set chaos.Faults, k kin) chaos.Faults {
	members := set.Intersect(kins[k])
	for f := range set.Minus(basic).Each() {
		if kinOf(f) == k {
			members = members.With(f)
		}
	}
	return members
}

// drawKin returns the members of set, which is not empty, that are of one kin.
func drawKin(d *dice, set chaos.Faults) (drawn chaos.Faults) {
	for drawn.Empty() {
		drawn = ofKin(set, kin(d.below(len(kins))))
	}
	return drawn
}

func overlap(a, b chaos.Faults) bool { return !a.Intersect(b).Empty() }
