package brokercheck

import (
	"math/bits"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/model"
)

// A Situation is something that a run must reach for a check to mean anything.
type Situation uint64

// The situations.
const (
	TookEffect Situation = 1 << iota
	Redelivered
	PublishRefused
	TwoBusy
	DamageReported
	Linearized

	killedWithBacklog
	powerLostWithBacklog
	ackConfirmed
	keyFollowed
	rivalWaiting
	staleAckSent
	publishRepeated
	revived
	failuresSpread
	headersCame
	delayWaited
	leaseNeeded
)

// Bit returns the situation's index in [search.Stats.Situations].
func (s Situation) Bit() int { return bits.TrailingZeros64(uint64(s)) }

// SituationNames names, by bit, the situations that belong to no one guarantee.
var SituationNames = []string{"a confirmed message taking effect", "a redelivery", "a refused publish", "two consumers of a subscription at work at once"}

// Trial returns the situation that puts the single guarantee g to the test, and
// what to say if no run reached it.
func Trial(g model.Guarantees) (Situation, string) {
	switch g {
	case model.SurvivesKill:
		return killedWithBacklog, "it was never killed with messages on Setup.Disk"
	case model.SurvivesPowerLoss:
		return powerLostWithBacklog, "its power was never cut with messages on Setup.Disk"
	case model.AcksStick:
		return ackConfirmed, "no ack was confirmed"
	case model.Ordered:
		return keyFollowed, "no key had two messages"
	case model.Exclusive:
		return rivalWaiting, "no two consumers competed"
	case model.StaleAcksRefused:
		return staleAckSent, "no ack was stale"
	case model.Dedup:
		return publishRepeated, "no stored id was published again"
	case model.DeadLetters:
		return revived, "no message was seen to use up its attempts and be dead-lettered"
	case model.NacksStick:
		return failuresSpread, "no dead letter had failed at two consumers or, on a server, through both clients"
	case model.KeepsHeaders:
		return headersCame, "no message with headers was delivered"
	case model.Delays:
		return delayWaited, "no delayed message was delivered"
	case model.ReportsDamage:
		return DamageReported, "no flipped bit hit its data"
	default:
		return leaseNeeded, "no message had to come again by its lease"
	}
}

// Blame returns the declared guarantee that a violation of this kind breaks,
// given the faults that it took; or 0 if it breaks what every broker promises.
func Blame(kind model.Kind, declared model.Guarantees, faults chaos.Faults) model.Guarantees {
	if faults.Has(chaos.BitFlip) {
		return model.ReportsDamage
	}
	switch kind {
	case model.OutOfOrder:
		return model.Ordered
	case model.TwoHolders:
		return model.Exclusive
	case model.StaleAck:
		return model.StaleAcksRefused
	case model.AckUndone:
		return model.AcksStick
	case model.DuplicateMessage:
		return model.Dedup
	case model.WrongHeaders:
		return model.KeepsHeaders
	case model.Early:
		return model.Delays
	case model.WrongDeadLetter:
		return model.DeadLetters
	case model.Lost, model.Stuck:
		if !faults.Intersect(powerFaults).Empty() {
			return model.SurvivesPowerLoss
		}
		if faults.Has(chaos.BrokerCrash) {
			return declared & model.SurvivesKill
		}
	}
	return 0
}
