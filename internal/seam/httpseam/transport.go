package httpseam

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing/iotest"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

type transport struct {
	net  *internet
	keys *keys
	gate seam.Gate
}

var (
	readFaults  = chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost, chaos.HTTPTooManyRequests, chaos.HTTPUnavailable, chaos.HandlerPanic)
	writeFaults = readFaults.With(chaos.HTTPGatewayTimeout)
	// A long path segment with a digit in it may be a generated id.
	idSegment = regexp.MustCompile(`[^/]{7,}\d[^/]*|[^/]*\d[^/]{7,}`)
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
	reads := onlyReads(method)
	step := seam.Step{
		Op: chaos.OpCall, Text: method + " " + req.URL.Host + idSegment.ReplaceAllString(req.URL.Path, "…"),
		Offer: writeFaults, Receiver: req.URL.Host, Library: "net/http", Down: chaos.Outage,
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
		a, res.Effects = t.net.host(req.URL).serve(t.keys, req, body)
		switch fault {
		case chaos.CallReplyLost:
			res.Err = seam.ErrTimeout
		case chaos.HTTPGatewayTimeout:
			a = answer{status: http.StatusGatewayTimeout}
		default:
			res.Err = req.Context().Err() // the receiver may have been slow
		}
	}
	res.Answer = strconv.AppendInt(append([]byte(a.body), 0), int64(a.status), 10)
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
