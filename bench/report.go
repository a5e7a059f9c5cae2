package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/ackward-dev/ackward/model"
)

// reportVersion changes when a saved [Report] can no longer be read as before.
const reportVersion = 1

// A Report is the JSON form of some results, and what a baseline is saved as.
type Report struct {
	Version int `json:"version"`
	// Result is the worst of the verdicts, with every violation.
	model.Result
	// MsgsPerSec repeats that of the first result, if all of them held.
	MsgsPerSec float64  `json:"msgs_per_sec,omitempty"`
	Machine    Machine  `json:"machine"`
	Results    []Result `json:"results"`
}

// A Machine is where a [Report] was made.
type Machine struct {
	OS    string `json:"os"`
	Arch  string `json:"arch"`
	Cores int    `json:"cores"`
	Go    string `json:"go"`
}

func thisMachine() Machine {
	return Machine{runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), runtime.Version()}
}

// NewReport sums up results that were measured on this machine.
func NewReport(results []Result) Report {
	r := Report{Version: reportVersion, Machine: thisMachine(), Results: results}
	r.Violations, r.Reason = []model.Violation{}, "nothing was measured"
	for _, result := range results {
		r.Violations = append(r.Violations, result.Violations...)
	}
	failed := slices.IndexFunc(results, func(r Result) bool { return r.Speed == nil })
	switch {
	case len(r.Violations) > 0:
		r.Verdict, r.Reason = model.Violated, ""
	case failed >= 0:
		r.Reason = results[failed].Broker + ": " + results[failed].Reason
	case len(results) > 0:
		r.Verdict, r.Reason, r.MsgsPerSec = model.Held, "", results[0].MsgsPerSec
	}
	return r
}

// ReadReport reads a report that was saved as JSON.
func ReadReport(from io.Reader) (Report, error) {
	var r Report
	if err := json.NewDecoder(from).Decode(&r); err != nil {
		return Report{}, fmt.Errorf("not a benchmark report: %w", err)
	}
	if len(r.Results) == 0 {
		return Report{}, errors.New("not a benchmark report: it has no results")
	}
	if r.Version != reportVersion {
		return Report{}, fmt.Errorf("the report has version %d, and this build reads version %d", r.Version, reportVersion)
	}
	for _, result := range r.Results {
		if result.Verdict == model.Held &&
			(result.Speed == nil || len(result.Rounds) == 0 || slices.Min(result.Rounds) <= 0) {
			return Report{}, fmt.Errorf("the report has no rates for %q", result.Broker)
		}
	}
	return r, nil
}
