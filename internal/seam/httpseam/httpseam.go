// Package httpseam answers a service's HTTP requests in process, and makes
// each a step that can fail before or after it acts. Create one [Internet] per
// run, and take a client from it for each instance.
package httpseam

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing/iotest"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam"
)

// A Receiver stands for one server. The zero value answers 200 with {}, and
// honours the Idempotency-Key header.
type Receiver struct {
	Handler     http.Handler
	KeyHeader   string
	IgnoresKeys bool
	Repeatable  bool
	Versioned   bool
	Ordered     bool
	Unordered   bool
}

// An Internet holds the servers of one run, and the answers that they keep for
// idempotency keys. It is safe for concurrent use.
type Internet struct {
	// Receivers are looked up by host and port, then by host.
	Receivers map[string]Receiver

	mu      sync.Mutex
	answers map[string]answer
	// called holds the names in Receivers that a request has matched.
	called []string
}

type answer struct {
	status int
	header http.Header
	body   string
}

// Client returns a client whose requests pass gate.
func (n *Internet) Client(gate seam.Gate) *http.Client {
	return &http.Client{Transport: transport{n, gate}}
}

type transport struct {
	net  *Internet
	gate seam.Gate
}

var (
	readFaults  = chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost, chaos.HTTPTooManyRequests, chaos.HTTPUnavailable)
	writeFaults = readFaults.With(chaos.HTTPGatewayTimeout)
	// A long path segment with a digit in it may be a generated id.
	idSegment  = regexp.MustCompile(`[^/]{7,}\d[^/]*|[^/]*\d[^/]{7,}`)
	digestSeed = maphash.MakeSeed()
)

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	method := cmp.Or(req.Method, http.MethodGet)
	reads := method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
	step := seam.Step{
		Op: chaos.OpCall, Text: method + " " + req.URL.Host + idSegment.ReplaceAllString(req.URL.Path, "…"),
		Offer: writeFaults, Resource: req.URL.Host, Down: chaos.Outage,
	}
	if reads {
		step.Offer = readFaults
	}
	turn, err := t.gate.Enter(req.Context(), step)
	if err != nil {
		return nil, err
	}

	var a answer
	var res seam.Result
	switch fault := turn.Fault(); fault {
	case chaos.CallFailed:
		res.Err = seam.ErrRefused
	case chaos.HTTPTooManyRequests:
		a = answer{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"1"}}}
	case chaos.HTTPUnavailable:
		a.status = http.StatusServiceUnavailable
	case chaos.Outage:
		a.status = http.StatusInternalServerError
	default:
		a, res = t.net.serve(req, method, string(body), reads)
		switch fault {
		case chaos.CallReplyLost:
			res.Err = seam.ErrTimeout
		case chaos.HTTPGatewayTimeout:
			a = answer{status: http.StatusGatewayTimeout}
		default:
			res.Err = req.Context().Err() // the receiver may have been slow
		}
	}
	res.Digest = maphash.String(digestSeed, a.body) + uint64(a.status)
	turn.Leave(res)
	if reads && turn.Fault() == chaos.CallReplyLost && method != http.MethodHead {
		// A read that fails outright is CallFailed. This one breaks off in its body.
		cut := a.response(req)
		cut.Body = io.NopCloser(io.MultiReader(io.LimitReader(cut.Body, cut.ContentLength/2), iotest.ErrReader(res.Err)))
		return cut, nil
	}
	if res.Err != nil {
		return nil, res.Err
	}
	return a.response(req), nil
}

func (n *Internet) serve(req *http.Request, method, body string, reads bool) (answer, seam.Result) {
	r := n.receiver(req.URL)
	if reads {
		return r.answer(req, body), seam.Result{}
	}
	effect := &seam.Effect{
		Name: method + " " + req.URL.Host, Target: req.URL.RequestURI(), Args: arguments(req.Header.Get("Content-Type"), body),
		// HTTP defines these two as idempotent.
		Repeatable: r.Repeatable || method == http.MethodPut || method == http.MethodDelete,
	}
	if effect.Merges = method == http.MethodPatch; effect.Merges || method == http.MethodPut || method == http.MethodDelete {
		effect.Resource = req.URL.Host + cmp.Or(req.URL.Path, "/") // a query may hold a signature that is new each time
	}
	effect.Versioned = r.Versioned || req.Header.Get("If-None-Match") == "*"
	effect.Condition = req.Header.Get("If-Match") + req.Header.Get("If-Unmodified-Since")
	if r.Ordered {
		effect.Order = seam.InOrder
	} else if r.Unordered {
		effect.Order = seam.AnyOrder
	}
	if !r.IgnoresKeys {
		effect.Key = req.Header.Get(cmp.Or(r.KeyHeader, "Idempotency-Key"))
	}
	slot := effect.Name + effect.Target + "\x00" + effect.Key
	if a, ok := n.kept(slot, nil); ok {
		return a, seam.Result{Repeat: effect}
	}
	a := r.answer(req, body)
	if a.status >= http.StatusBadRequest {
		return a, seam.Result{}
	}
	if effect.Key != "" {
		if first, ok := n.kept(slot, &a); ok { // a slow handler let another request in
			return first, seam.Result{Repeat: effect}
		}
	}
	return a, seam.Result{Effect: effect}
}

func (n *Internet) receiver(u *url.URL) Receiver {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range []string{u.Host, u.Hostname()} {
		if r, ok := n.Receivers[name]; ok {
			n.called = append(n.called, name)
			return r
		}
	}
	return Receiver{}
}

// Called reports whether a request has matched the receiver of that name.
func (n *Internet) Called(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.called, name)
}

// kept returns the answer in slot. If there is none it puts a there, if given.
func (n *Internet) kept(slot string, a *answer) (answer, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	first, ok := n.answers[slot]
	if !ok && a != nil {
		if n.answers == nil {
			n.answers = map[string]answer{}
		}
		n.answers[slot] = *a
	}
	return first, ok
}

func (r Receiver) answer(req *http.Request, body string) answer {
	if r.Handler == nil {
		return answer{http.StatusOK, http.Header{"Content-Type": {"application/json"}}, "{}"}
	}
	// A server does not see its client's context.
	served := req.Clone(context.Background())
	served.Body, served.RequestURI = io.NopCloser(strings.NewReader(body)), req.URL.RequestURI()
	recorder := httptest.NewRecorder()
	r.Handler.ServeHTTP(recorder, served)
	return answer{recorder.Code, recorder.Header(), recorder.Body.String()}
}

func (a answer) response(req *http.Request) *http.Response {
	header := a.header.Clone()
	if header == nil {
		header = http.Header{}
	}
	return &http.Response{
		Status: fmt.Sprint(a.status, " ", http.StatusText(a.status)), StatusCode: a.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, Request: req,
		Body: io.NopCloser(strings.NewReader(a.body)), ContentLength: int64(len(a.body)),
	}
}
