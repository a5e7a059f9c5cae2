package zoo

import (
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
)

// Each of these takes three or more faults or switches. They were calibrated
// against uniform random scheduling alone, to judge a search that was not tuned on them.
var freshBugs = []Bug{
	{66, "Repeats of one message push another's id out of the dedup window", model.DuplicateEffect, 35,
		"Note an id only when it is new.", checkService(service.RepeatsFillWindow)},
	{67, "An attempt with several slow calls outlives a tombstone", model.DuplicateEffect, 24,
		"Give the whole attempt a deadline that is shorter than a tombstone's life.", checkService(service.OutlivesTombstone)},
	{68, "Renames a new batch over one that recovery failed to finish", model.Lost, 11,
		"Rename only if the target does not exist.", checkService(service.RenamesOverLeftovers)},
	{69, "A retry of a collection leaves a file in the bin that was linked meanwhile", model.WrongState, 16,
		"Restore a linked file whichever attempt binned it.", checkService(service.LeavesBlobInBin)},
	{70, "Joins two ranges of acks when there are too many, and acks the gap", model.Lost, 2,
		"Join only ranges that touch.", checkBroker(openRanger, model.Leases)},
	{71, "An ack outlives its unsynced message, and falls to the next at that offset", model.Lost, 4,
		"Sync a message before storing its ack.", checkBroker(openEager, onDisk)},
	{72, "A repeat puts its buffer back on the free list unseen by a compare and swap", model.Corrupt, 7,
		"Count every return to the list.", checkBroker(openPool, inMemory)},
	{73, "A late close returns the messages of the consumer that inherited its number", model.TwoHolders, 5,
		"Check that the number is still the closer's.", checkBroker(openRoster, model.Leases|model.Exclusive)},
}
