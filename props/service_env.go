package props

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/ackward-dev/ackward/internal/servicecheck"
	"github.com/ackward-dev/ackward/model"
)

// Env is the world of one instance of a service. Every call through it is a
// step, at which the check may run another goroutine first, fail the call
// before or after it acts, or crash the instance. After a crash every call
// fails without effect.
type Env struct {
	// Context ends when the instance is asked to stop, or crashes.
	Context context.Context
	// DB leads to the service's database. It is nil if there is none.
	DB *sql.DB
	// HTTP leads to [Service.Receivers], and never to the network.
	HTTP *http.Client
	// Broker publishes, and serves consumer loops of the service's own. Its
	// consumers are [model.Extender]s.
	Broker model.Broker
	// BrokerURL and Prefix are set for an [OwnClient].
	BrokerURL, Prefix string

	instance *servicecheck.Instance
}

// Subscribe has h handle the messages of topic. Returning nil acks a message;
// an error or a panic asks for another attempt.
func (e *Env) Subscribe(topic, subscription string, h model.Handler) {
	e.instance.Subscribe(topic, subscription, h)
}

// Handle has h answer the [Requests] for endpoint. An error or a panic fails the request.
func (e *Env) Handle(endpoint string, h model.Handler) { e.instance.Handle(endpoint, h) }

// Serve has h answer the [Requests] for endpoints such as "POST /orders". The
// payload is the body. A status of 400 or more fails the request.
func (e *Env) Serve(h http.Handler) { e.instance.Serve(h) }

// Go runs f in the background with [Env.Context], under a name for stories. A
// graceful stop waits for f to return. If f returns an error at any other
// time, the instance exits and starts again.
//
// A plain go statement works too, but no graceful stop waits for it.
func (e *Env) Go(name string, f func(context.Context) error) { e.instance.Go(name, f) }

// Track returns h for use in a consumer loop of the service's own. It lets the
// check slow h down or fail it, and tell which message each effect belongs to.
func (e *Env) Track(subscription string, h model.Handler) model.Handler {
	return e.instance.Track(subscription, h)
}

// Call makes f a step, for a client that Env does not provide, such as a
// mailer or a cache. It may return an error without calling f, or although f
// succeeded. If f succeeds, c counts as an effect. f may be nil.
func (e *Env) Call(ctx context.Context, c Call, f func() error) error {
	return e.instance.Call(ctx, servicecheck.Call(c), f)
}

// A Call describes one call to the outside.
type Call struct {
	// Name says what it does, such as "send email".
	Name string
	// Args are compared, as JSON, with those of the run without faults.
	Args any
	// Key is the idempotency key, if the receiver honours one.
	Key string
	// Repeatable says that the same call twice does no more than once.
	Repeatable bool
	// Replaces names what the call overwrites, such as a key in a store. The last
	// call to land on it must be the one that does without faults.
	Replaces string
	// Ordered says that the calls so marked, for one key's items, must be made
	// in the order of those.
	Ordered bool
	// Ignored says that the call is no effect, as with a read or a cache.
	Ignored bool
}

// Shared returns the value of that name, which create makes once per run. All
// instances share it and it outlives crashes, as a cache server would.
func Shared[T any](env *Env, name string, create func() T) T {
	return env.instance.Shared(name, func() any { return create() }).(T)
}
