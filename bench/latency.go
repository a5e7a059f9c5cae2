package bench

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Latency is a distribution, to three digits. It is zero if nothing was timed.
type Latency struct {
	Samples int64         `json:"samples"`
	P50     time.Duration `json:"p50_ns"`
	P90     time.Duration `json:"p90_ns"`
	P99     time.Duration `json:"p99_ns"`
	P999    time.Duration `json:"p99_9_ns"`
	Max     time.Duration `json:"max_ns"`
	// Curve has the percentiles for a chart, as far as the samples reach.
	Curve []Percentile `json:"curve,omitempty"`
}

// A Percentile says that Percent of the samples took no longer than Latency.
type Percentile struct {
	Percent float64       `json:"percent"`
	Latency time.Duration `json:"ns"`
}

var curvePercents = []float64{0, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.98, 99.99, 99.999}

// timedPerSecond is about how many messages a second are timed. Reading the
// clock for each of millions would cost more than the fastest brokers do.
const timedPerSecond = 50_000

// strideFor returns n, to time one message in n at this rate. It is odd so that
// the timed message moves through the batch and the keys.
func strideFor(rate float64) int64 { return int64(rate/timedPerSecond) | 1 }

const longestLatency = fieldMask << stampShift

// A histogram is safe for concurrent use.
type histogram struct {
	mu  sync.Mutex
	hdr *hdrhistogram.Histogram
}

func newHistogram() *histogram { return &histogram{hdr: hdrhistogram.New(1, longestLatency, 3)} }

func (h *histogram) record(d time.Duration, times int64) {
	h.mu.Lock()
	_ = h.hdr.RecordValues(min(max(int64(d), 0), longestLatency), times) // it fails only out of range
	h.mu.Unlock()
}

func (h *histogram) latency() Latency {
	n := h.hdr.TotalCount()
	if n == 0 {
		return Latency{}
	}
	at := func(percent float64) time.Duration { return time.Duration(h.hdr.ValueAtPercentile(percent)) }
	l := Latency{Samples: n, P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: time.Duration(h.hdr.Max())}
	for _, percent := range curvePercents {
		if float64(n)*(100-percent) >= 100 {
			l.Curve = append(l.Curve, Percentile{percent, at(percent)})
		}
	}
	return l
}
