package zoo

import (
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
)

// Each of these takes three or more faults or switches.
var deepBugs = []Bug{
	{52, "Compacts its journal at start, and shrugs off a failed sync of the rename", model.Lost, 4,
		"Refuse to start until the directory is synced.", checkBroker(openCompacting, onDisk)},
	{53, "A publisher registers under an old epoch, and its buffer is collected under it", model.Lost, 2,
		"Read the epoch again after registering, and start over if it has moved.", checkBroker(openIntake, 0)},
	{54, "The dead-letter queue takes a message's second death for a repeat", model.Lost, 10,
		"Forget a dead letter's id when it is sent back.", checkBroker(openParking, model.Leases|model.DeadLetters)},
	{55, "A compensation that was put off undoes the attempt that succeeded", model.WrongState, 12,
		"Have each compensation name the attempt that it undoes.", checkService(service.LateCompensation)},
	{56, "A half-open circuit breaker loses the permits of cancelled probes", model.Stuck, 18,
		"Give the permit back however the probe ends.", checkService(service.LeaksProbes)},
	{57, "Evicts what it could not update, and the cache forgets the version", model.WrongState, 13,
		"Leave a tombstone with the version.", checkService(service.EvictsVersion)},
}
