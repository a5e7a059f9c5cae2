package httpseam

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"

	"github.com/ackward-dev/ackward/chaos/seam"
)

// A host is a receiver, with the lines of Go that would declare more about it.
type host struct {
	Receiver
	trustKey, findKey, allowReordering string
}

type answer struct {
	status int
	header http.Header
	body   string
}

// A run holds the answers that its servers keep for idempotency keys.
type run struct {
	seam.Run
	answers sync.Map // by slot
}

// A slot is what a key belongs to. The query is no part of it, since it may
// hold a signature that is new each time.
type slot struct{ name, path, keys string }

func onlyReads(method string) bool {
	return method == "" || method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// serve answers a request, and returns what it has done or, under a new key, would have.
func (h *host) serve(r *run, req *http.Request, body []byte) (answer, []seam.Effect) {
	if onlyReads(req.Method) {
		return h.answer(req, body), nil
	}
	effects := h.effects(req, body)
	at, keyed := slot{name: req.Method + " " + req.URL.Host, path: req.URL.EscapedPath()}, len(effects) > 0
	for _, e := range effects {
		at.keys, keyed = at.keys+e.Key+"\x00", keyed && e.Key != ""
	}
	if keyed {
		if first, ok := r.answers.Load(at); ok {
			return first.(answer), effects
		}
	}
	a := h.answer(req, body)
	if a.status >= http.StatusBadRequest {
		return a, nil
	}
	if keyed { // a slow handler may have let another request in
		first, _ := r.answers.LoadOrStore(at, a)
		a = first.(answer)
	}
	return a, effects
}

func (h *host) effects(req *http.Request, body []byte) []seam.Effect {
	// HTTP defines these two as idempotent.
	overwrites := req.Method == http.MethodPut || req.Method == http.MethodDelete
	e := seam.Effect{
		Name: req.Method + " " + req.URL.Host, Target: req.URL.RequestURI(),
		Repeatable: h.Repeatable || overwrites,
		Versioned:  h.Versioned || req.Header.Get("If-None-Match") == "*",
		Condition:  req.Header.Get("If-Match") + req.Header.Get("If-Unmodified-Since"),
		Receiver:   req.URL.Host, Unordered: h.Unordered,
		TrustKey: h.trustKey, AllowReordering: h.allowReordering,
	}
	contentType := req.Header.Get("Content-Type")
	var items [][]byte
	if h.Split != nil {
		items = h.Split(body)
	}
	if len(items) == 0 {
		if e.Merges = req.Method == http.MethodPatch; e.Merges || overwrites {
			e.Replaces = req.URL.Host + cmp.Or(req.URL.Path, "/") // a query may hold a signature that is new each time
		}
		if e.Args, e.Key = arguments(contentType, string(body)), h.key(req, body); e.Key == "" {
			e.TrustKey = h.findKey
		}
		return []seam.Effect{e}
	}
	// The items of a batch share a URL, but do not overwrite each other.
	var effects []seam.Effect
	for i, item := range items {
		e.Args, e.Key = arguments(contentType, string(item)), h.key(req, item)
		if h.Key == nil && e.Key != "" {
			e.Key += "#" + strconv.Itoa(i+1)
		}
		effects = append(effects, e)
	}
	return effects
}

func (h *host) key(req *http.Request, body []byte) string {
	switch {
	case h.IgnoresKeys:
		return ""
	case h.Key != nil:
		return h.Key(received(req, body), body)
	}
	return req.Header.Get(cmp.Or(h.KeyHeader, "Idempotency-Key"))
}

func (h *host) answer(req *http.Request, body []byte) answer {
	if h.Handler == nil {
		return answer{http.StatusOK, http.Header{"Content-Type": {"application/json"}}, "{}"}
	}
	recorder := httptest.NewRecorder()
	h.Handler.ServeHTTP(recorder, received(req, body))
	return answer{recorder.Code, recorder.Header(), recorder.Body.String()}
}

// received returns req as a server has it, which does not see its client's context.
func received(req *http.Request, body []byte) *http.Request {
	r := req.Clone(context.Background())
	r.Body, r.RequestURI = io.NopCloser(bytes.NewReader(body)), req.URL.RequestURI()
	return r
}
