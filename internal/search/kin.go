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
	// failures are the rest: the call does not act, and says so.
	failures = chaos.AllFaults &^ (slowdowns | stalls | restarts | churn | unheard)

	kins = [...]chaos.Faults{slowdowns, stalls, restarts, churn, unheard, failures}
)

// kinOf returns the faults that are like f. A pause has none.
func kinOf(f chaos.Fault) chaos.Faults {
	for _, kin := range kins {
		if kin.Has(f) {
			return kin
		}
	}
	return 0
}

// drawKin returns the members of set, which is not empty, that are of one kin.
func drawKin(d *dice, set chaos.Faults) (drawn chaos.Faults) {
	for drawn == 0 {
		drawn = set & kins[d.below(len(kins))]
	}
	return drawn
}
