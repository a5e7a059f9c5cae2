// Package unseen holds services written without sight of the code that judges
// them, with model-labelled verdicts: a language model reasoned out which twin
// of each pair is broken and which is correct, and ran no check to do so.
package unseen

import (
	_ "modernc.org/sqlite" // the driver of every service here

	"github.com/ackward-dev/ackward/props"
)

// A Pair is a broken service and its correct twin.
type Pair struct {
	Name string
	// Mistake says what the broken twin does wrong.
	Mistake string
	// Service returns either twin, as a user's first check would describe it.
	Service func(broken bool) props.Service
	// Declare adds what else a user must tell the check. It applies to both
	// twins, and may be nil.
	Declare func(*props.Service)
}

// Pairs lists every pair.
var Pairs = []Pair{
	{"password-reset", "a redelivery replaces the token, while the mail keeps the first", passwordReset, nil},
	{"invoice-lines", "REPLACE gives the invoice a new id and orphans its lines", invoiceLines, nil},
	{"shipment-id", "a retry announces the id that it drew, not the one that is stored", shipmentID, nil},
	{"ulid-events", "every attempt publishes under a new ULID, which the peer's inbox takes for news", ulidEvents, nil},
	{"hashed-charge-key", "the time is hashed into the idempotency key", hashedChargeKey, declareChargeKey},
	{"scratch-card", "the draw is recorded once, but every delivery credits a random prize", scratchCard, nil},

	{"renewal", "the check for a repeat is outside the transaction, so the expiry moves twice", renewal, nil},
	{"ticket-history", "the guard against a repeated line compares its timestamp too", ticketHistory, nil},
	{"hourly-usage", "the bucket is raised before the event is marked, in another transaction", hourlyUsage, nil},
	{"door-badge", "the ids that were seen are kept in memory", doorBadge, nil},
	{"reminder", "the reminder's id holds its jittered due time", reminder, declareReminder},
	{"overtime", "only the last event's id is remembered", overtime, nil},

	{"gob-cart", "a redelivery appends the item to the blob again", gobCart, declareGobCart},
	{"gzip-archive", "every attempt uploads under a new object name", gzipArchive, nil},
	{"csv-payouts", "a line that is sent again gets a new reference", csvPayouts, declareCSVPayouts},
	{"signed-link", "the upsert renews the nonce and expiry, but not the URL that signs them", signedLink, nil},
	{"sealed-wallet", "the balance is read before the transaction, so an update is lost", sealedWallet, declareSealedWallet},

	{"envelope-relay", "the relay marks a row as sent before it publishes", envelopeRelay, nil},
	{"webhook-sender", "429 is taken for a permanent refusal", webhookSender, declareWebhookSender},
	{"webhook-receiver", "a known event is answered with 200 though it was never published", webhookReceiver, declareWebhookReceiver},
	{"transfer", "the two legs are written without a transaction", transfer, nil},
	{"trip-saga", "the refund's error is dropped", tripSaga, declareTripSaga},

	{"meter-loop", "the loop acks before it handles", meterLoop, nil},
	{"republish", "the idempotency key is the id of the retry, not of the original", republish, nil},
	{"retry-topic", "the retry topic's handler skips the inbox", retryTopic, nil},
	{"parking-loop", "the message is acked even if parking it failed", parkingLoop, declareParkingLoop},
	{"job-worker", "a claimed job is never claimed again", jobWorker, declareJobWorker},
	{"cache-guard", "SETNX marks the message as done before the work", cacheGuard, nil},
	{"search-index", "a stalled write puts an older version over a newer", searchIndex, nil},
	{"follower-fanout", "Rows.Err is dropped, so only some followers are told", followerFanout, nil},
}
