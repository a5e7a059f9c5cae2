package props

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/service/host"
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
	// Broker publishes, and serves consumer loops of the service's own. It keeps
	// headers and is a [model.Delayer], and its consumers are [model.Extender]s.
	Broker model.Broker
	// BrokerURL and Prefix are set for an [OwnClient].
	BrokerURL, Prefix string

	instance *host.Instance
}

// Subscribe has h handle the messages of topic. Returning nil acks a message;
// an error or a panic asks for another attempt. A panic that the check injects
// ends the instance instead, unless h recovers it.
func (e *Env) Subscribe(topic, subscription string, h model.Handler) {
	e.instance.Subscribe(topic, subscription, h)
}

// Handle has h answer the [Requests] for endpoint. An error or a panic fails the request.
func (e *Env) Handle(endpoint string, h model.Handler) { e.instance.Handle(endpoint, h) }

// Serve has h answer the [Requests] for endpoints such as "POST /orders". The
// payload is the body, and the headers are the request's. A status of 400 or more fails the request.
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

// Connect returns a client of the seam's resource, whose calls are steps. The
// resource is opened at its first use, and [Records] observes it.
func (e *Env) Connect[C any](s seam.Seam[C]) C { return e.instance.Connect(usersSeam(s)).(C) }

// usersSeam keeps the name of a seam apart from those of the check's own.
func usersSeam[C any](s seam.Seam[C]) *host.Seam {
	prefix := s.Name + " "
	s.Name = "seam " + s.Name
	return host.NewSeam(s, prefix)
}

// Shared returns the value of that name, which create makes once per run. All
// instances share it and it outlives crashes, as a cache server would.
func Shared[T any](env *Env, name string, create func() T) T {
	return env.instance.Shared(name, func() any { return create() }).(T)
}
