package zoo

import (
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
)

// Each of these takes several faults or switches.
var deepBugs = []Bug{
	{52, "Compacts its journal at start, and shrugs off a failed sync of the rename", model.Lost, 4,
		"Refuse to start until the directory is synced.", checkBroker(openCompacting, onDisk)},
	{53, "A publisher registers under an old epoch, and its buffer is collected under it", model.Lost, 2,
		"Read the epoch again after registering, and start over if it has moved.", checkBroker(openIntake, 0)},
	{54, "The dead-letter queue takes a message's second death for a repeat", model.Lost, 10,
		"Forget a dead letter's id when it is sent back.", checkParking(remembersRevived)},
	{55, "A compensation that was put off undoes the attempt that succeeded", model.WrongState, 12,
		"Have each compensation name the attempt that it undoes.", checkService(service.LateCompensation)},
	{56, "A half-open circuit breaker loses the permits of cancelled probes", model.Stuck, 18,
		"Give the permit back however the probe ends.", checkService(service.LeaksProbes)},
	{57, "Evicts what it could not update, and the cache forgets the version", model.WrongState, 12,
		"Leave a tombstone with the version.", checkService(service.EvictsVersion)},
	{58, "Starts from a mirror that had fallen behind, when the others do not open", model.Lost, 4,
		"Refuse to start without a mirror that is known to be current.", checkBroker(openMirrored, onDisk)},
	{59, "A follower in a write batch reads the result of the next batch", model.Lost, 4,
		"Keep the result with the batch.", checkBroker(openBatcher, onDisk)},
	{60, "A key that moves twice forgets its first holder", model.OutOfOrder, 6,
		"Wait for every former owner, not only the last.", checkBroker(openHandover, inMemory)},
	{61, "A loop that retries conflicts runs out, and returns no error", model.Lost, 4,
		"Return the last conflict when the tries run out.", checkService(service.ConflictsRunOut)},
	{62, "Deletes its lock after a failure, and the fencing tokens start again", model.WrongState, 24,
		"Keep the lock's row, so that no token is issued twice.", checkService(service.TokensRestart)},
	{63, "Takes a new idempotency key after two refusals, though an earlier try may have charged", model.DuplicateEffect, 10,
		"Keep the key until the outcome of every try is known.", checkService(service.NewKeyWhenRefused)},
	{66, "Repeats of one message push another's id out of the dedup window", model.DuplicateEffect, 33,
		"Note an id only when it is new.", checkService(service.RepeatsFillWindow)},
	{67, "An attempt with several slow calls outlives a tombstone", model.DuplicateEffect, 24,
		"Give the whole attempt a deadline that is shorter than a tombstone's life.", checkService(service.OutlivesTombstone)},
	{68, "Renames a new batch over one that recovery failed to finish", model.Lost, 14,
		"Rename only if the target does not exist.", checkService(service.RenamesOverLeftovers)},
	{69, "A retry of a collection leaves a file in the bin that was linked meanwhile", model.WrongState, 16,
		"Restore a linked file whichever attempt binned it.", checkService(service.LeavesBlobInBin)},
	{70, "Joins two ranges of acks when there are too many, and acks the gap", model.Lost, 3,
		"Join only ranges that touch.", checkBroker(openRanger, model.Leases)},
	{71, "An ack outlives its unsynced message, and falls to the next at that offset", model.Lost, 4,
		"Sync a message before storing its ack.", checkBroker(openEager, onDisk)},
	{72, "A repeat puts its buffer back on the free list unseen by a compare and swap", model.Corrupt, 6,
		"Count every return to the list.", checkBroker(openPool, inMemory)},
	{73, "A late close returns the messages of the consumer that inherited its number", model.TwoHolders, 5,
		"Check that the number is still the closer's.", checkBroker(openRoster, model.Leases|model.Exclusive)},
}
