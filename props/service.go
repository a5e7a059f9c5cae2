package props

import (
	"context"
	"database/sql"
	"net/http"
	"time"

	"pgregory.net/rapid"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/host"
	"github.com/ackward-dev/ackward/model"
)

// A Service describes the code that [CheckService] checks. Start and Input (or
// Generate) are required, and so is Observe if there is a database.
//
// Runs go on in parallel, so its functions must share no variables: keep what
// outlives a crash in the database, or in [Shared].
type Service struct {
	// Database is what [Env.DB] leads to. The zero value is no database.
	Database SQL
	// Start wires one instance of the service to env, and returns. It runs at
	// boot and again after every crash, and meets no faults. If it cannot
	// start, it panics.
	Start func(env *Env)
	// Instances is how many copies run side by side. 0 means 1.
	Instances int
	// Peers are further services on the same broker, which crash on their own.
	Peers []Peer

	// Input is what arrives. Keep it short: two or three items show most bugs.
	Input Input
	// Generate draws further inputs for the random search.
	Generate *rapid.Generator[Input]

	// Observe is the state that must end as it does without faults. What the
	// service publishes and calls is always observed.
	Observe Observations
	// Always is an invariant, checked after every commit, publish and call.
	Always func(*State) error
	// Finally is an invariant, checked once the service has come to rest.
	Finally func(*State) error

	// Broker says what the broker promises.
	Broker Queue
	// OwnClient is for a service that talks to a real broker by itself.
	OwnClient *OwnClient
	// Receivers answer the calls of [Env.HTTP], by host. Any other host answers
	// 200 with {}. A host must be listed if the service relies on it to honour an idempotency key.
	Receivers map[string]Receiver

	// The declarations below say what no experiment can show. Add none in advance:
	// when one would settle a check, the report prints it.

	// Ignore lists fields that faults may rightly change, such as "jobs.attempts",
	// "orders.payload.trace" or "POST pay.example.args.nonce". All that lies under
	// one is left out too, and the name alone leaves out a whole topic or call.
	Ignore []string
	// Decode opens values that the check cannot take apart, such as encrypted
	// ones. Its keys name fields as Ignore does.
	Decode map[string]Decoder
	// MayFail lists steps that the service may give up, and then end in another
	// way, as a saga does. Each is a host, the Name or Receiver of a [Call], or a
	// step as stories tell it, such as "POST pay.example/charges".
	MayFail []string
	// Alerts lists topics, hosts and calls that may get more than they do without faults.
	Alerts []string
	// Repeatable are topics on which a repeat under a new id does no harm.
	Repeatable []string
	// CallersRetry says that a request which fails is always sent again, as a
	// webhook is. One that was left half done is then judged after its retries.
	CallersRetry bool
	// InvariantsOnly judges runs by Always and Finally, and compares them with no
	// other. A message that never gets through is still a violation.
	InvariantsOnly bool

	// Quiet is how long nothing must happen for the service to count as at
	// rest. Set it above the longest timer that matters. 0 means a minute of
	// virtual time, or 1.5 seconds where time has to be real.
	Quiet time.Duration

	// Search says how hard to look.
	Search Search
}

// A Decoder returns what a stored or sent value holds, as a text or as anything
// that has a JSON form. It is not called for NULL or for an empty value.
type Decoder func(value []byte) (any, error)

// A Peer is another service that takes part in a check.
type Peer struct {
	// Name tells it from the others in stories.
	Name string
	// Database is its own database. The zero value shares [Service.Database].
	Database SQL
	// Start, Instances and Observe are as in [Service].
	Start     func(env *Env)
	Instances int
	Observe   Observations
}

// SQL describes a database. Every run starts from what Schema and Migrate
// leave behind, rows included.
type SQL struct {
	// Driver names a registered SQLite or PostgreSQL driver, which the test
	// imports. "" means "sqlite", the name of modernc.org/sqlite.
	Driver string
	// URL locates a PostgreSQL server. The check creates throw-away databases
	// there and touches no other. SQLite runs in memory and takes none.
	URL string
	// Schema is SQL text that creates the tables and their first rows.
	Schema string
	// Migrate runs after Schema, for the same purpose.
	Migrate func(*sql.DB) error
}

// A Queue says what the broker promises. The zero value keeps each key in
// order, and gives every subscription two competing consumers.
type Queue struct {
	// Unordered lets messages of one key overtake each other.
	Unordered bool
	// Pipelined hands a consumer a key's next messages before it has acked the
	// first. Each is still acked by itself, unlike on Kafka. It matters to a
	// consumer loop of the service's own.
	Pipelined bool
	// Consumers is how many handlers [Env.Subscribe] runs at once. 0 means 2.
	Consumers int
	// MaxAttempts is how many failed attempts, or ended leases, move a message
	// to the dead-letter queue. 0 means 3.
	MaxAttempts int
	// Lease is how long a delivery stays with its consumer. 0 means 30 seconds.
	Lease time.Duration
	// DeadLetterTopic is where a consumer loop of the service's own parks the
	// messages that it gives up on, under their ids or with their payloads.
	DeadLetterTopic string
}

// OwnClient checks a service that has its own client for a real broker, such as
// franz-go or amqp091. The service connects to [Env.BrokerURL], and puts
// [Env.Prefix] before the names of its topics, queues and groups. The check then
// runs live, on real time, and disturbs the network as well.
type OwnClient struct {
	// Server is the broker. Package chaos/server starts one.
	Server interface {
		chaos.Server
		URL() string
	}
	// Feed creates the topics of one run, with prefix before their names. The
	// feed should not go through the server's proxy.
	Feed func(ctx context.Context, prefix string) (Feed, error)
	// Patience is how long the broker and client may take to hand a dead
	// consumer's messages to another, and so how long it takes to report a
	// loss. 0 means a minute.
	Patience time.Duration
}

// A Feed is the test's own way to the topics of one run.
type Feed interface {
	// Publish sends one message of the input, in the form that the service
	// expects. Its topic has no prefix yet.
	Publish(ctx context.Context, m model.Message) error
	// Backlog counts the messages that the broker still has to deliver.
	Backlog(ctx context.Context) (int, error)
	Close() error
}

// A Receiver stands for an HTTP server that the service calls. GET, HEAD and
// OPTIONS only read. Any other request is an effect, unless the answer has a
// status of 400 or more.
type Receiver struct {
	// Handler writes the answers. nil answers 200 with {}. It serves all runs at once.
	Handler http.Handler
	// KeyHeader carries the idempotency key. A repeated key gets the first
	// answer again and has no effect. "" means "Idempotency-Key".
	KeyHeader string
	// IgnoresKeys says that the server acts on every request, key or not.
	IgnoresKeys bool
	// Repeatable says that the same request twice does no more than once, as
	// is taken for granted of PUT and DELETE.
	Repeatable bool
	// Versioned says that the server refuses a request that is older than what
	// it has, as is taken for granted if their If-Match headers differ. Otherwise
	// it matters which PUT, PATCH or DELETE lands last on a URL.
	Versioned bool
	// The calls for one key's items must arrive in the order of those, which is
	// what Ordered says, unless Unordered says that they need not.
	Ordered, Unordered bool
	// Key finds the idempotency key anywhere in a request, in place of KeyHeader.
	// It returns "" if there is none.
	Key func(r *http.Request, body []byte) string
	// Split returns the items of a batch. Each is then an effect of its own, so that
	// it does not matter how they are grouped. Key is asked about each item.
	Split func(body []byte) [][]byte
}

// An Input lists what arrives at a service. Join two with append.
type Input []Item

// An Item is a message for a topic, or a request. Items of one topic and key
// arrive in order; others may overlap.
type Item struct {
	model.Message
	// Request says that Topic names a handler given to [Env.Handle], or is a
	// method and path, such as "POST /orders", for [Env.Serve].
	Request bool
}

// Messages returns an input that publishes msgs to topic. A message without an
// id gets one.
func Messages(topic string, msgs ...model.Message) Input { return items(topic, false, msgs) }

// Requests returns an input that calls the named endpoint once with each of
// reqs. A request that fails must count wholly or not at all. Its caller may send
// it again, and each try must then count wholly or not at all, and one that succeeds wholly.
func Requests(endpoint string, reqs ...model.Message) Input { return items(endpoint, true, reqs) }

func items(topic string, request bool, msgs []model.Message) Input {
	in := make(Input, len(msgs))
	for i, m := range msgs {
		m.Topic = topic
		in[i] = Item{Message: m, Request: request}
	}
	return in
}

// Observations list the state to compare. Join two with append.
type Observations []Observation

// An Observation comes from [Tables], [Query], [Value] or [Records].
type Observation struct{ what host.Observation }

// Tables observes every row of the named tables.
func Tables(names ...string) Observations {
	all := make(Observations, len(names))
	for i, name := range names {
		all[i].what.Name = name
	}
	return all
}

// Query observes the rows of a query, in any order.
func Query(query string) Observations { return Tables(query) }

// Records observes the records that a seam's resource has under these names.
func Records[C any](s seam.Seam[C], names ...string) Observations {
	all := Tables(names...)
	for i := range all {
		all[i].what.Seam = usersSeam(s)
	}
	return all
}

// Value observes what view returns, as JSON, for the [Shared] value of that name.
func Value[T any](name string, view func(T) any) Observations {
	return Observations{{host.Observation{Name: name, View: func(v any) any { return view(v.(T)) }}}}
}

// State is what an invariant sees.
type State struct {
	// DB reads what has been committed to [Service.Database].
	DB *sql.DB
	// Published holds what the service has published, each id once.
	Published []model.Message
	// Calls holds the calls that took effect, HTTP ones under names such as
	// "POST pay.example/charges" and with the body as Args.
	Calls []Call
}
