package zoo

import (
	"context"
	"testing"

	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

// A flaw is the one mistake of a queue. The zero value is none.
type flaw int

const (
	removesAtDelivery flaw = iota + 1
	sweepsBlindly
	acceptsStaleAck
	remembersUnstored
	expiresToBack
	movesBusyKey
	missesWakeUp
	confirmsBeforeSync
	appendsAfterTear
	retriesSync
	thirdFailureToBack
	forgetsAckedIDs
	trustsCacheAfterFailedSync
	dropsSignalOnLeaving
	recoversWithoutSync
	sharesEarlierSync
	rebalancesSilently
	watcherLeaves
	holderWatches
	remembersRevived
	parksOnRead
)

const (
	inMemory = model.Ordered | model.Leases | model.AcksStick
	// A log that loses records also breaks order and undoes acks. Declaring
	// neither leaves each bug one kind of violation to be found by.
	onDisk = model.Leases | model.SurvivesKill | model.SurvivesPowerLoss
)

func checkBroker(open func(s props.Setup, broken bool) (model.Broker, error), g model.Guarantees) func(*testing.T, bool, props.Search) props.Report {
	return func(t *testing.T, broken bool, search props.Search) props.Report {
		t.Helper()
		return props.CheckBroker(t, props.Broker{
			Open:       func(_ context.Context, s props.Setup) (model.Broker, error) { return open(s, broken) },
			Guarantees: g,
			Search:     search,
		})
	}
}

func checkQueue(f flaw, g model.Guarantees) func(*testing.T, bool, props.Search) props.Report {
	return checkBroker(func(s props.Setup, broken bool) (model.Broker, error) {
		d := design{logged: g.Has(model.SurvivesKill), groupCommit: f == sharesEarlierSync}
		d.stickyKeys, d.wakesOne = f == movesBusyKey || f == rebalancesSilently, f == dropsSignalOnLeaving || f == watcherLeaves || f == holderWatches
		if broken {
			d.flaw = f
		}
		return openQueue(s, d)
	}, g)
}

var brokerBugs = []Bug{
	{31, "Removes a message at delivery", model.Lost, 2,
		"Remove a message only at its ack.", checkQueue(removesAtDelivery, model.Leases)},
	{32, "A sweeper requeues what finished meanwhile", model.AckUndone, 6,
		"Requeue only if the message still has the receipt that the sweep saw.", checkQueue(sweepsBlindly, inMemory)},
	{33, "Accepts an ack from an expired lease and frees the key", model.TwoHolders, 7,
		"Match each ack against the receipt of the current turn.", checkQueue(acceptsStaleAck, inMemory|model.Exclusive)},
	{34, "Keeps the dedup id of a message that it failed to store", model.Lost, 3,
		"Remember an id only once its message is stored.", checkQueue(remembersUnstored, onDisk)},
	{35, "Puts an expired message at the back", model.OutOfOrder, 6,
		"Let a message keep its place when its lease ends.", checkQueue(expiresToBack, inMemory)},
	{36, "Moves a key to a new consumer while one is unacked", model.OutOfOrder, 6,
		"Hold a key back until its old consumer has settled what it has.", checkQueue(movesBusyKey, inMemory)},
	{37, "Misses a wake-up", model.Stuck, 2,
		"Take the wake-up channel under the same lock as the look at the queue.", checkQueue(missesWakeUp, inMemory)},
	{38, "Confirms before the sync", model.Lost, 2,
		"Confirm only after the sync has returned.", checkQueue(confirmsBeforeSync, onDisk)},
	{39, "Appends after a torn tail", model.Lost, 3,
		"Cut the torn tail off at recovery.", checkQueue(appendsAfterTear, onDisk)},
	{40, "Retries a failed sync and trusts the second answer", model.Lost, 3,
		"Stop writing after a failed sync, and recover from the log.", checkQueue(retriesSync, onDisk)},

	{41, "Sends a message to the back at its third failure", model.OutOfOrder, 7,
		"Park the whole key, or dead-letter the message.", checkQueue(thirdFailureToBack, inMemory)},
	{42, "Rebuilds the dedup window from unacked messages only", model.DuplicateMessage, 7,
		"Recover the ids of acked messages too.", checkQueue(forgetsAckedIDs, onDisk|model.AcksStick|model.Dedup)},
	{43, "Recovers from the page cache after a failed sync", model.Lost, 4,
		"Write the recovered tail again, and sync it, before building on it.", checkQueue(trustsCacheAfterFailedSync, onDisk)},
	{44, "A consumer that was woken leaves, and takes the signal with it", model.Stuck, 2,
		"Pass the signal on when leaving.", checkQueue(dropsSignalOnLeaving, inMemory)},
	{48, "Confirms a repeat of a message that recovery found but did not sync", model.Lost, 3,
		"Sync what recovery has read before answering from it.", checkQueue(recoversWithoutSync, onDisk)},
	{49, "Group commit counts a write that came after the sync began", model.Lost, 4,
		"Note how far the log reaches before the sync, not after.", checkQueue(sharesEarlierSync, onDisk)},
	{50, "Gives a leaver's keys to a consumer that is asleep", model.Stuck, 3,
		"Wake the new owners after a rebalance.", checkQueue(rebalancesSilently, inMemory)},
	{51, "The only consumer that watches a lease leaves", model.Stuck, 3,
		"Have another consumer take over the timer.", checkQueue(watcherLeaves, inMemory)},
	{64, "Leaves a lease to be watched by its holder, who may never come back", model.Stuck, 3,
		"Wake a waiting consumer to watch each new lease.", checkQueue(holderWatches, inMemory)},
	{65, "A dead letter blocks its key until someone reads the queue", model.Stuck, 9,
		"Free the key at the last failure.", checkParking(parksOnRead)},
}
