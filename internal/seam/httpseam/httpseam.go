// Package httpseam answers a service's HTTP requests in process, and makes
// each a step that can fail before or after it acts. [New] returns the resource.
package httpseam

import (
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// A Receiver stands for one server. The zero value answers 200 with {}, and
// honours the Idempotency-Key header. props.Receiver documents the fields.
type Receiver struct {
	Handler     http.Handler
	KeyHeader   string
	IgnoresKeys bool
	Repeatable  bool
	Versioned   bool
	Ordered     bool
	Unordered   bool
	// Key finds the idempotency key anywhere in a request, in place of KeyHeader.
	Key func(r *http.Request, body []byte) string
	// Split returns the items of a batch, each of which is an effect of its own.
	// Key is then asked about each item. Without Key, an item's key is that of
	// its batch with its position.
	Split func(body []byte) [][]byte
}

// New returns the servers that a service can call. A request goes to the
// receiver of its host and port, or else to that of its host, or else to a zero one.
func New(receivers map[string]Receiver) seam.Resource[*http.Client] {
	return &internet{receivers: receivers, hosts: map[string]*host{}}
}

type internet struct {
	receivers map[string]Receiver
	run       atomic.Pointer[run]

	mu    sync.Mutex
	hosts map[string]*host
}

func (n *internet) Reset(r seam.Run) error {
	n.run.Store(&run{Run: r})
	return nil
}

func (n *internet) Connect(gate seam.Gate) *http.Client {
	return &http.Client{Transport: transport{n, n.run.Load(), gate}}
}

func (n *internet) Records(name string) ([]seam.Record, error) {
	return nil, fmt.Errorf("%q cannot be read: a server is known only by the calls that it gets", name)
}

func (n *internet) Close() error { return nil }

// host returns the server that u leads to.
func (n *internet) host(u *url.URL) *host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if h := n.hosts[u.Host]; h != nil {
		return h
	}
	name := u.Host
	r, listed := n.receivers[name]
	if !listed {
		if r, listed = n.receivers[u.Hostname()]; listed {
			name = u.Hostname()
		}
	}
	const line = "Receivers: map[string]props.Receiver{%q: {%s}}, // if %s"
	h := &host{Receiver: r, allowReordering: fmt.Sprintf(line, name, "Unordered: true", "the order of one key's calls does not matter")}
	if !listed {
		h.trustKey = fmt.Sprintf(line, name, "", "it honours Idempotency-Key; if not, {IgnoresKeys: true}")
	}
	if r.Key == nil && !r.IgnoresKeys {
		h.findKey = fmt.Sprintf(line, name, "Key: findKey", "it takes a part of the request for an idempotency key, which that function returns")
	}
	n.hosts[u.Host] = h
	return h
}
