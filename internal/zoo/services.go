package zoo

import (
	"testing"

	"github.com/ackward-dev/ackward/internal/sqltest"
	"github.com/ackward-dev/ackward/internal/zoo/service"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/props"
)

func checkService(build func(broken bool) props.Service) func(*testing.T, bool, props.Search) props.Report {
	return func(t *testing.T, broken bool, search props.Search) props.Report {
		t.Helper()
		s := build(broken)
		if s.Database.Driver == "pgx" {
			s.Database.URL = sqltest.PostgresURL(t)
		}
		s.Search = search
		return props.CheckService(t, s)
	}
}

var serviceBugs = []Bug{
	{1, "Adds to a counter and keeps no ids", model.DuplicateEffect, 6,
		"Record the id in the same transaction as the effect.", checkService(service.NoIDs)},
	{2, "Keeps seen ids in memory only", model.DuplicateEffect, 6,
		"Keep the ids in the database, and treat memory as a cache.", checkService(service.IDsInMemory)},
	{3, "Records the id, then works, in two transactions", model.Lost, 7,
		"Record the id and do the work in one transaction.", checkService(service.RecordThenWork)},
	{4, "Works, then records the id, in two transactions", model.DuplicateEffect, 8,
		"Do the work and record the id in one transaction.", checkService(service.WorkThenRecord)},
	{5, "Charges a card with no idempotency key", model.DuplicateEffect, 6,
		"Send the message's id as the idempotency key.", checkService(service.ChargeWithoutKey)},
	{6, "Logs a failed write and acks", model.Lost, 4,
		"Return the error, so that the message comes again.", checkService(service.AcksFailedWrite)},
	{7, "Overwrites state with no version check, on an unordered broker", model.OutOfOrder, 7,
		"Write only over an older version.", checkService(service.NoVersionCheck)},
	{8, `Handles "cancelled" only after "paid", on an unordered broker`, model.OutOfOrder, 7,
		"Store a cancellation that comes first, for the payment to find.", checkService(service.CancelOnlyAfterPaid)},
	{9, "Refuses an order that is no longer new, and publishes after saving", model.Lost, 7,
		"Publish again, under the same id, when the state is already saved.", checkService(service.RefusesRepeat)},
	{10, "Sends the messages that a failed attempt had buffered", model.Phantom, 11,
		"Start each attempt with an empty buffer.", checkService(service.KeepsFailedEvents)},
	{11, "Checks the inbox and acts outside one transaction", model.DuplicateEffect, 12,
		"Let the insert of the id decide, inside the transaction.", checkService(service.CheckOutsideTransaction)},
	{12, `An "in progress" mark outlives a dead worker`, model.Stuck, 6,
		"Let marks expire, and guard the effect with the inbox.", checkService(service.MarkOutlivesWorker)},
	{13, "Saves, then publishes", model.Lost, 3,
		"Write the event to an outbox in the same transaction.", checkService(service.SaveThenPublish)},
	{14, "Publishes, then saves", model.Phantom, 3,
		"Write the event to an outbox in the same transaction.", checkService(service.PublishThenSave)},
	{15, "The relay reads ids above a cursor", model.Lost, 13,
		"Delete or flag each row once it is confirmed, and keep no cursor.", checkService(service.Cursor)},
	{16, "The relay waits for ever at an id gap", model.Lost, 10,
		"Send whatever is in the table: a rollback leaves a gap for good.", checkService(service.WaitsAtGap)},
	{17, "The relay deletes the row before the confirm", model.Lost, 8,
		"Delete a row only after the broker has confirmed it.", checkService(service.DeletesBeforeConfirm)},
	{18, "The relay picks rows by next attempt time", model.OutOfOrder, 17,
		"Send a row only if none of its key is ahead of it.", checkService(service.ByNextAttempt)},
	{19, "Two relays claim rows, but not keys", model.OutOfOrder, 16,
		"Claim only the oldest row of each key.", checkService(service.TwoRelays)},
	{20, "The relay makes a new id for each attempt", model.DuplicateEffect, 9,
		"Store the id with the row.", checkService(service.NewIDEachAttempt)},
	{21, "Commits on a timer what was only polled", model.Lost, 5,
		"Commit only what has been handled.", checkService(service.CommitsWhatWasPolled)},
	{22, "Commits b's offset while a still runs", model.Lost, 8,
		"Commit up to the first message that has not finished.", checkService(service.CommitsPastRunning)},
	{23, "Sends the next batch while one waits for retry", model.OutOfOrder, 16,
		"Send nothing newer until the retry has succeeded.", checkService(service.SendsDuringRetry)},
	{24, "Goes on with a key's batch after a failure", model.OutOfOrder, 9,
		"After a failure, leave the rest of that key for the next round.", checkService(service.GoesOnAfterFailure)},
	{25, "Drops a dead consumer with its pending entries", model.Lost, 13,
		"Remove a consumer only when it has nothing pending.", checkService(service.DropsDeadConsumer)},
	{26, "Reclaims what is still being handled within its lease", model.Invariant, 8,
		"Reclaim only what has been idle for a whole lease.", checkService(service.ReclaimsWithinLease)},
	{27, "Does not flush a short batch on stop", model.Lost, 4,
		"Flush before the last commit.", checkService(service.NoFlushOnStop)},
	{28, "Ignores an error from the dead-letter publish", model.Lost, 4,
		"Ack only once the dead letter is confirmed.", checkService(service.IgnoresParkingError)},
	{29, "Counts shutdown as a failure", model.WrongDeadLetter, 6,
		"Leave a message unsettled if a stop ended its handler.", checkService(service.ShutdownIsFailure)},
	{30, "Attempts run out while a message waits in prefetch", model.WrongDeadLetter, 5,
		"Renew the lease of every message in hand.", checkService(service.PrefetchRunsOut)},

	{45, "The relay drops a row that three relays died on", model.Lost, 10,
		"Never drop a row for its count of attempts: a crash is seldom its fault.", checkService(service.ThreeStrikes)},
	{46, "Acks what it could only keep in memory, after two stores failed", model.Lost, 6,
		"If nothing durable takes the message, nack it.", checkService(service.LastResortInMemory)},
	{47, "Retries a compare and swap without the compare", model.WrongState, 23,
		"When the tries run out, fail and let the message come again.", checkService(service.LastTryWins)},
}
