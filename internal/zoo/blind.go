package zoo

import (
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
)

// These are deep too, and were written without sight of the search, to judge it.
var blindBugs = []Bug{
	{74, "A repeat resumes parked events only if it is among the last applied", model.OutOfOrder, 23,
		"Resume after every repeat.", checkService(service.ResumesRecentOnly)},
	{75, "Counts one replica twice towards a quorum", model.WrongState, 6,
		"Count replicas, not answers.", checkService(service.CountsAnswers)},
	{76, "A coordinator takes the resolver's abort for its own commit", model.WrongState, 10,
		"Read which decision was logged.", checkService(service.TakesAnyDecision)},
	{77, "A leader keeps its cache through a term that it never saw", model.WrongState, 24,
		"Drop the cache whenever the term changes.", checkService(service.CachesAcrossTerms)},
	{78, "Trusts torn reads because their sums agree", model.WrongState, 25,
		"Compare every value, or read from a snapshot.", checkService(service.TrustsEqualSums)},
	{79, "Stores a new upload session beside the old one's progress", model.WrongState, 19,
		"Reset the progress in the statement that stores the session.", checkService(service.KeepsOldProgress)},
	{80, "A combining publisher stops after a few rounds, and nobody takes over", model.Stuck, 2,
		"Go on until nothing is left, or hand over.", checkBroker(openCombiner, model.Leases)},
	{81, "A publish passes a page that a second reader is still bringing in", model.OutOfOrder, 9,
		"Count the reads in flight.", checkBroker(openPager, model.Leases|model.Ordered)},
	{82, "A renewal resets the count of attempts, which is also the receipt", model.StaleAck, 7,
		"Make receipts from a count that only grows.", checkBroker(openAttemptCounter, model.Leases|model.StaleAcksRefused)},
	{83, "After a failed save, overwrites the only good one of two copies", model.Lost, 3,
		"Move to the other copy only after a save has succeeded.", checkBroker(openSlots, onDisk)},
	{84, "Forgets at recovery which segments hold acks for older ones", model.AckUndone, 7,
		"Rebuild those references from the log.", checkBroker(openSegmented, model.Leases|model.SurvivesKill|model.AcksStick)},
	{85, "The second try of a rewrite forgets the records that came during the first", model.Lost, 4,
		"Keep those records as long as the snapshot.", checkBroker(openRewriter, onDisk)},
	{86, "Skips a push that matches its belief, though a failed push may have landed", model.WrongState, 10,
		"Forget what the receiver has whenever a push's outcome is unknown.", checkService(service.TrustsLastPush)},
	{87, "A daily job ages the ids at every start too", model.DuplicateEffect, 18,
		"Age ids by the time that has passed, not by the runs of a job.", checkService(service.AgesAtEveryStart)},
	{88, "A pooled connection skips one abandoned reply when it has two", model.WrongState, 19,
		"Count the abandoned replies, or close the connection.", checkService(service.SkipsOneReply)},
	{89, "Replays a workflow by position, along another branch", model.Lost, 16,
		"Match recorded steps by name, or record what decides the branch.", checkService(service.ReplaysByPosition)},
	{90, "Moves a lock's deadline after a renewal that failed", model.WrongState, 24,
		"Move the deadline only when the renewal is confirmed.", checkService(service.AssumesRenewal)},
	{91, "A lookup sleeps into the next rehash, and finds as many ids left to move", model.DuplicateMessage, 7,
		"Detect moves by a count that only grows.", checkBroker(openRehasher, model.Leases|model.AcksStick|model.Dedup)},
	{92, "Removes an idle mailbox by its key, which now leads to a busy one", model.Lost, 2,
		"Remove the entry only if it is still the mailbox that was found idle.", checkBroker(openPostOffice, model.Leases)},
	{93, "Purges cancelled timers, and keeps the notes to skip them", model.Stuck, 3,
		"Drop each note with its timer.", checkBroker(openTimekeeper, model.Leases)},
	{94, "Uses a block of numbers that it failed to reserve", model.Lost, 4,
		"Raise the limit only once the reservation is synced.", checkBroker(openNumbered, onDisk)},
	{95, "The next batch commits one whose abort mark was not written", model.Phantom, 4,
		"Write no further batch until the abort mark is in the log.", checkBroker(openMarked, onDisk)},
}
