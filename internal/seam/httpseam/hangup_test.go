package httpseam_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/internal/seam/httpseam"
)

// An ending is all that a caller and a server can tell of a connection that has ended.
type ending struct {
	acted               int
	errType             string
	eof, reset, timeout bool
}

func endingOf(acted int, err error) ending {
	e := ending{acted: acted, eof: errors.Is(err, io.EOF), reset: errors.Is(err, syscall.ECONNRESET)}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		e.timeout = failed.Timeout()
	}
	for ; err != nil; err = errors.Unwrap(err) {
		e.errType += fmt.Sprintf("%T ", err)
	}
	return e
}

// onLoopback has a real server hang up on a real Transport's request.
func onLoopback(t *testing.T, fault chaos.Fault, reused bool, request func(url string) *http.Request) ending {
	t.Helper()
	var acted atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/warm" || acted.Add(1) > 1 {
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil && fault == chaos.ConnectionReset {
			err = conn.(*net.TCPConn).SetLinger(0)
		}
		if err = errors.Join(err, conn.Close()); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	var idle atomic.Bool
	trace := &httptrace.ClientTrace{PutIdleConn: func(err error) { idle.Store(err == nil) }}
	for reused && !idle.Load() {
		warm, _ := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), "GET", server.URL+"/warm", nil)
		if _, err := answerTo(server.Client(), warm); err != nil {
			t.Fatal(err)
		}
	}
	_, err := answerTo(server.Client(), request(server.URL))
	return endingOf(int(acted.Load()), err)
}

func TestAConnectionEndsAsARealOneDoes(t *testing.T) {
	text := func() io.Reader { return strings.NewReader("5") }
	stream := func() io.Reader { return io.MultiReader(text()) }
	none := func() io.Reader { return nil }
	ignores := httpseam.Receiver{IgnoresKeys: true}
	for name, test := range map[string]struct {
		method, header string
		body           func() io.Reader
		receiver       httpseam.Receiver
		reused         bool
		acts           int
	}{
		"no key":               {"POST", "Accept", text, ignores, true, 1},
		"a key":                {"POST", "Idempotency-Key", text, ignores, true, 2},
		"an X- key":            {"POST", "X-Idempotency-Key", text, httpseam.Receiver{}, true, 2},
		"a key and no body":    {"POST", "Idempotency-Key", none, ignores, true, 2},
		"a key and a stream":   {"POST", "Idempotency-Key", stream, ignores, true, 1},
		"a key that is kept":   {"POST", "Idempotency-Key", text, httpseam.Receiver{}, false, 1},
		"a PUT":                {"PUT", "Accept", text, ignores, true, 1},
		"a PUT with a key":     {"PUT", "Idempotency-Key", text, ignores, false, 1},
		"a PATCH with a key":   {"PATCH", "Idempotency-Key", text, ignores, true, 2},
		"a DELETE and no body": {"DELETE", "Accept", none, ignores, true, 1},
	} {
		request := func(url string) *http.Request {
			req, _ := http.NewRequest(test.method, url+"/charges", test.body())
			req.Header.Set(test.header, "k")
			return req
		}
		for _, fault := range []chaos.Fault{chaos.ConnectionEOF, chaos.ConnectionReset} {
			want := onLoopback(t, fault, test.reused, request)
			// A bubble fails if a goroutine is left behind.
			synctest.Test(t, func(t *testing.T) {
				var acted int
				test.receiver.Handler = numbering(&acted)
				c := serving(t, test.receiver)
				c.Inject(fault)
				_, err := answerTo(c.client, request("https://pay.example"))
				if got := endingOf(acted, err); got != want || acted != test.acts {
					t.Errorf("%s, %v: got %+v, and on a real connection %+v", name, fault, got, want)
				}
				if call := c.Last(); len(c.Calls()) != 1 || len(call.Effects) != acted || len(call.Told) != acted-1 {
					t.Errorf("%s, %v: it is told as %+v", name, fault, call)
				}
			})
		}
	}
}

func TestAHostThatIsNotListedMayGetAKeyTwice(t *testing.T) {
	c := connect(t, httpseam.New(nil))
	c.Inject(chaos.ConnectionEOF)
	if got := c.effects(t, "POST", "http://mail.example/send", "k", "{}"); len(got) != 2 || got[0] != got[1] {
		t.Errorf("got %+v", got)
	}
}
