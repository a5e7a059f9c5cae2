package zoo

import (
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
)

// These are like deepBugs, and are kept apart to test a search that was tuned on those.
var deeperBugs = []Bug{
	{58, "Starts from a mirror that had fallen behind, when the others do not open", model.Lost, 5,
		"Refuse to start without a mirror that is known to be current.", checkBroker(openMirrored, onDisk)},
	{59, "A follower in a write batch reads the result of the next batch", model.Lost, 4,
		"Keep the result with the batch.", checkBroker(openBatcher, onDisk)},
	{60, "A key that moves twice forgets its first holder", model.OutOfOrder, 6,
		"Wait for every former owner, not only the last.", checkBroker(openHandover, inMemory)},
	{61, "A loop that retries conflicts runs out, and returns no error", model.Lost, 4,
		"Return the last conflict when the tries run out.", checkService(service.ConflictsRunOut)},
	{62, "Deletes its lock after a failure, and the fencing tokens start again", model.WrongState, 31,
		"Keep the lock's row, so that no token is issued twice.", checkService(service.TokensRestart)},
	{63, "Takes a new idempotency key after two refusals, though an earlier try may have charged", model.DuplicateEffect, 10,
		"Keep the key until the outcome of every try is known.", checkService(service.NewKeyWhenRefused)},
}
