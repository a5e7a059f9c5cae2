package benchpage

import (
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/model"
)

func page(t *testing.T, results ...bench.Result) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, bench.NewReport(results)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestChartsAndEscaping(t *testing.T) {
	latency := bench.Latency{Samples: 9, P50: time.Millisecond, P99: time.Second, Curve: []bench.Percentile{{}, {Percent: 90, Latency: 5}}}
	got := page(t, bench.Result{
		Broker: "<script>", Durability: `"><img src=x>`, Verdict: model.Held,
		Speed: &bench.Speed{
			MsgsPerSec: 1234567, Rounds: []float64{1e6, 2e6}, Confirm: latency, EndToEnd: latency,
			Timeline: []bench.Point{{Seconds: 0.1}, {Seconds: 0.2, MsgsPerSec: 2e6}},
		},
	})
	for _, want := range []string{"Throughput over time", "Latency by percentile", "Latency against load", "1,230,000", "&lt;script&gt;"} {
		if !strings.Contains(got, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	for _, banned := range []string{"<script", "<img", "NaN", "Inf", "ZgotmplZ"} {
		if strings.Contains(got, banned) {
			t.Errorf("the page has %q", banned)
		}
	}
}

func TestBrokenRunHasNoChart(t *testing.T) {
	got := page(t, bench.Result{Broker: "b", Verdict: model.Violated, Violations: []model.Violation{{Kind: model.Lost, ID: "m1", Sub: "s"}}})
	if strings.Contains(got, "<svg") || !strings.Contains(got, "lost: m1 in s") {
		t.Fatal(got)
	}
}

func TestAxisHoldsItsValues(t *testing.T) {
	for _, log := range []bool{false, true} {
		for _, top := range []float64{0, 0.07, 1, 9.99, 10, 61, 1000, 23e6} {
			a := axis{log: log, label: func(float64) string { return "" }}
			ticks := a.fit([]float64{0, top / 7, top}, 0, 100)
			if at := a.place(top, 0, 100); len(ticks) < 2 || len(ticks) > 7 || !(at >= 0 && at <= 100) {
				t.Errorf("log %v: %v stands at %v, among %d ticks", log, top, at, len(ticks))
			}
		}
	}
}
