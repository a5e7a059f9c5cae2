package httpseam

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
)

// endings holds what a read gives once the server has hung up.
var endings = map[chaos.Fault]error{chaos.ConnectionEOF: io.EOF, chaos.ConnectionReset: seam.ErrReset}

// hangUp finds out what net/http does when a server reads all of req and then
// ends the connection. It gives a copy of req to a real [http.Transport], on a
// connection in memory that has been used before if reused is set. It returns
// the Transport's error, or nil if that has sent the request again.
//
// The Transport's goroutines are not the service's, so call it outside the run.
func hangUp(req *http.Request, body []byte, ending error, reused bool) error {
	var armed atomic.Bool
	var servers sync.WaitGroup
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		servers.Go(func() { answerUntil(&armed, far) })
		return endingConn{near, ending}, nil
	}
	transport := &http.Transport{DialContext: dial, DialTLSContext: dial}
	defer servers.Wait()
	defer transport.CloseIdleConnections()
	send := func(r *http.Request) error {
		resp, err := transport.RoundTrip(r)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}

	// On a busy machine the Transport may not keep a connection, so ask whether it did.
	var idle atomic.Bool
	trace := &httptrace.ClientTrace{PutIdleConn: func(err error) { idle.Store(err == nil) }}
	for reused && !idle.Load() {
		first := &http.Request{URL: &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host}, Header: http.Header{}}
		if err := send(first.WithContext(httptrace.WithClientTrace(context.Background(), trace))); err != nil {
			return err
		}
	}

	own := req.Clone(context.Background())
	if req.Body != nil && req.Body != http.NoBody {
		rewind := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		if own.Body, _ = rewind(); req.GetBody != nil {
			own.GetBody = rewind
		}
	}
	armed.Store(true)
	return send(own)
}

// answerUntil answers the requests on conn, and hangs up on the first that it reads once armed.
func answerUntil(armed *atomic.Bool, conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		req, err := http.ReadRequest(in)
		if err == nil {
			_, err = io.Copy(io.Discard, req.Body)
		}
		if err != nil || armed.Swap(false) {
			return
		}
		if _, err := io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n"); err != nil {
			return
		}
	}
}

// An endingConn gives its own error in place of EOF.
type endingConn struct {
	net.Conn
	ending error
}

func (c endingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if err == io.EOF { //nolint:errorlint // a pipe gives it as it is
		err = c.ending
	}
	return n, err
}
