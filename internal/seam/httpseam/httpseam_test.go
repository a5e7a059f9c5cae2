package httpseam_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/seam/httpseam"
	"github.com/ackward-dev/ackward/internal/seam/seamtest"
)

// A caller is an instance of a service, in a run of its own.
type caller struct {
	*seamtest.Gate
	client *http.Client
}

func connect(t *testing.T, n seam.Resource[*http.Client]) caller {
	t.Helper()
	if err := n.Reset(&seamtest.Run{}); err != nil {
		t.Fatal(err)
	}
	gate := seamtest.NewGate(t, "caller")
	return caller{gate, n.Connect(gate)}
}

func serving(t *testing.T, r httpseam.Receiver) caller {
	t.Helper()
	return connect(t, httpseam.New(map[string]httpseam.Receiver{"pay.example": r}))
}

// send returns the status and body of the answer.
func (c caller) send(method, url, key, body string) (string, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	return answerTo(c.client, req)
}

func answerTo(client *http.Client, req *http.Request) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, body), err
}

func (c caller) effects(t *testing.T, method, url, key, body string) []seam.Effect {
	t.Helper()
	if _, err := c.send(method, url, key, body); err != nil {
		t.Fatal(err)
	}
	return c.Last().Effects
}

// numbering answers each request with its number.
func numbering(n *int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		*n++
		fmt.Fprint(w, *n)
	})
}

func TestARepeatUnderAKeyGetsTheFirstAnswer(t *testing.T) {
	n := httpseam.New(map[string]httpseam.Receiver{"pay.example": {Handler: numbering(new(int))}})
	c := connect(t, n)
	for _, call := range []struct{ method, path, key, want string }{
		{"POST", "/charges?signed=1", "k", "200 1"},
		{"POST", "/charges?signed=2", "k", "200 1"},
		{"POST", "/refunds", "k", "200 2"},
		{"PATCH", "/charges", "k", "200 3"},
		{"POST", "/charges", "other", "200 4"},
		{"POST", "/charges", "", "200 5"},
		{"POST", "/charges", "", "200 6"},
	} {
		got, err := c.send(call.method, "https://pay.example"+call.path, call.key, "")
		if effects := c.Last().Effects; got != call.want || err != nil || len(effects) != 1 || effects[0].Key != call.key {
			t.Errorf("%v: got %q, %v and %+v", call, got, err, effects)
		}
	}
	if got, _ := connect(t, n).send("POST", "https://pay.example/charges", "k", ""); got != "200 7" {
		t.Errorf("the next run got %q", got)
	}
}

func TestFaultsActAsTheirClassSays(t *testing.T) {
	for fault, want := range map[chaos.Fault]struct {
		answer string
		err    error
	}{
		chaos.CallFailed: {err: seam.ErrRefused}, chaos.CallReplyLost: {err: seam.ErrTimeout},
		chaos.ConnectionEOF: {err: io.EOF}, chaos.ConnectionReset: {err: seam.ErrReset},
		chaos.HTTPTooManyRequests: {answer: "429 "}, chaos.HTTPUnavailable: {answer: "503 "},
		chaos.HTTPGatewayTimeout: {answer: "504 "}, chaos.Outage: {answer: "500 "},
	} {
		var acted int
		c := serving(t, httpseam.Receiver{Handler: numbering(&acted)})
		c.Inject(fault)
		got, err := c.send("POST", "https://pay.example/charges", "", "5")
		if got != want.answer || !errors.Is(err, want.err) {
			t.Errorf("%v: got %q, %v", fault, got, err)
		}
		if len(c.Last().Effects) != acted || (acted == 1) != (fault.Class() == chaos.Unknown) {
			t.Errorf("%v: it acted %d times, with the effects %+v", fault, acted, c.Last().Effects)
		}
	}
}

func TestReadsAndRefusalsHaveNoEffect(t *testing.T) {
	c := serving(t, httpseam.Receiver{Handler: http.NotFoundHandler()})
	if got := c.effects(t, "POST", "https://pay.example/charges", "k", ""); got != nil {
		t.Errorf("a refusal did %+v", got)
	}
	if got := c.effects(t, "GET", "https://other.example/charges", "", ""); got != nil {
		t.Errorf("a read did %+v", got)
	}
	if call := c.Last(); call.Offer.Has(chaos.ConnectionEOF) || !call.Offer.Has(chaos.HandlerPanic) || !bytes.Contains(call.Answer, []byte("{}")) {
		t.Errorf("the read is %+v", call)
	}
}

func TestAnEffectSaysWhatCouldBeDeclared(t *testing.T) {
	c := serving(t, httpseam.Receiver{Unordered: true})
	want := seam.Effect{
		Name: "PATCH pay.example:8443", Target: "/orders/7?v=2", Args: "{}", Key: "k", Replaces: "pay.example:8443/orders/7", Merges: true,
		Receiver: "pay.example:8443", Unordered: true,
		AllowReordering: `Receivers: map[string]props.Receiver{"pay.example": {Unordered: true}}, // if the order of one key's calls does not matter`,
	}
	if got := c.effects(t, "PATCH", "https://pay.example:8443/orders/7?v=2", "k", "{}")[0]; got != want {
		t.Errorf("got %+v", got)
	}
	const line = `Receivers: map[string]props.Receiver{"mail.example": {}}, // if it honours Idempotency-Key; if not, {IgnoresKeys: true}`
	if got := c.effects(t, "POST", "https://mail.example/send", "k", "")[0]; got.TrustKey != line || got.Unordered || c.Last().Receiver != "mail.example" {
		t.Errorf("got %+v", got)
	}
}

func TestKeysAndBatches(t *testing.T) {
	lines := func(body []byte) [][]byte { return bytes.Split(body, []byte("\n")) }
	firstWord := func(_ *http.Request, body []byte) string { return strings.Fields(string(body))[0] }
	inQuery := func(r *http.Request, _ []byte) string { return r.FormValue("ref") }
	for name, test := range map[string]struct {
		httpseam.Receiver
		key  string
		want []string
	}{
		"in the query":      {httpseam.Receiver{Key: inQuery}, "k", []string{"r: a 1\nb 2"}},
		"in the body":       {httpseam.Receiver{Key: firstWord}, "k", []string{"a: a 1\nb 2"}},
		"ignored":           {httpseam.Receiver{Key: firstWord, IgnoresKeys: true}, "k", []string{": a 1\nb 2"}},
		"in another header": {httpseam.Receiver{KeyHeader: "Request-Id"}, "k", []string{": a 1\nb 2"}},
		"in each item":      {httpseam.Receiver{Key: firstWord, Split: lines}, "k", []string{"a: a 1", "b: b 2"}},
		"of the batch":      {httpseam.Receiver{Split: lines}, "k", []string{"k#1: a 1", "k#2: b 2"}},
		"none in the batch": {httpseam.Receiver{Split: lines}, "", []string{": a 1", ": b 2"}},
	} {
		var got []string
		for _, e := range serving(t, test.Receiver).effects(t, "PUT", "https://pay.example/all?ref=r", test.key, "a 1\nb 2") {
			if got = append(got, fmt.Sprint(e.Key, ": ", e.Args)); (e.Replaces == "") != (test.Split != nil) {
				t.Errorf("%s: it replaces %q", name, e.Replaces)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
