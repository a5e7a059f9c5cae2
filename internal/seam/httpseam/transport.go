package httpseam

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/iotest"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

type transport struct {
	net  *internet
	run  *run
	gate seam.Gate
}

var (
	// The caller cannot tell connectionDropped from ConnectionEOF, and must not take either for a success.
	connectionDropped = chaos.NewFault("connection-dropped", "the connection ends before the server acts", chaos.Refused)
	// A read whose connection ends is repeated unseen, or fails as with CallFailed.
	readFaults  = chaos.SetOf(chaos.CallFailed, chaos.CallReplyLost, chaos.HTTPTooManyRequests, chaos.HTTPUnavailable, chaos.HandlerPanic)
	writeFaults = readFaults.With(chaos.HTTPGatewayTimeout, chaos.ConnectionEOF, chaos.ConnectionReset, connectionDropped)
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
	var repeated bool
	switch fault := turn.Fault(); fault {
	case chaos.CallFailed:
		res.Err = seam.ErrRefused
	case connectionDropped:
		t.run.Outside(func() { res.Err = hangUp(req, body, io.EOF, false) })
	case chaos.HTTPTooManyRequests:
		a = answer{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"1"}}}
	case chaos.HTTPUnavailable:
		a.status = http.StatusServiceUnavailable
	case chaos.Outage:
		a.status = http.StatusInternalServerError
	default:
		h := t.net.host(req.URL)
		a, res.Effects = h.serve(t.run, req, body)
		switch fault {
		case chaos.CallReplyLost:
			res.Err = seam.ErrTimeout
		case chaos.HTTPGatewayTimeout:
			a = answer{status: http.StatusGatewayTimeout}
		case chaos.ConnectionEOF, chaos.ConnectionReset:
			// Where a repeat is known to change nothing, the error of a new connection tells more.
			reused := slices.ContainsFunc(res.Effects, mayActAgain)
			t.run.Outside(func() { res.Err = hangUp(req, body, endings[fault], reused) })
			if repeated = res.Err == nil; repeated {
				var again []seam.Effect
				a, again = h.serve(t.run, req, body)
				res.Effects, res.Err = append(res.Effects, again...), req.Context().Err()
			}
		default:
			res.Err = req.Context().Err() // the receiver may have been slow
		}
	}
	res.Answer = strconv.AppendInt(append([]byte(a.body), 0), int64(a.status), 10)
	turn.Leave(res)
	if repeated {
		turn.Tell("Go's http.Transport sends " + step.Text + " again by itself, as it does on a reused connection if there is an idempotency header")
	}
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

func mayActAgain(e seam.Effect) bool { return !e.Repeatable && (e.Key == "" || e.TrustKey != "") }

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
