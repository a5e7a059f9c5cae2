package bench_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"

	"github.com/ackward-dev/ackward/bench"
	"github.com/ackward-dev/ackward/model"
)

func measured(rates ...float64) []bench.Result {
	return []bench.Result{{
		Broker: "b", Load: bench.Load{Batch: 1}, Verdict: model.Held,
		Speed: &bench.Speed{MsgsPerSec: rates[0], Rounds: rates},
	}}
}

func broken(v model.Verdict) []bench.Result {
	r := bench.Result{Broker: "b", Load: bench.Load{Batch: 1}, Verdict: v, Reason: "interrupted"}
	if v == model.Violated {
		r.Reason, r.Violations = "", []model.Violation{{Kind: model.Lost, ID: "m\x1b[2J", Sub: "s"}}
	}
	return []bench.Result{r}
}

func TestCompare(t *testing.T) {
	old := measured(100, 101, 102, 103, 104)
	other := measured(1, 2, 3, 4, 5)
	other[0].Load.Batch = 2
	for name, c := range map[string]struct {
		before, after []bench.Result
		want          model.Verdict
	}{
		"the same":              {old, old, model.Held},
		"a quarter slower":      {old, measured(75, 76, 77, 78, 79), model.Violated},
		"faster":                {old, measured(200, 201, 202, 203, 204), model.Held},
		"surely, but by little": {old, measured(95, 96, 97, 98, 99), model.Held},
		"by much, but not sure": {old, measured(50, 60, 70, 110, 120), model.Held},
		"on a drifting machine": {measured(10, 20, 30, 40, 50, 60, 70, 80, 90), measured(7, 15, 22, 30, 37, 45, 52, 60, 67), model.Violated},
		"pooled rounds":         {old, append(measured(75, 76, 77), measured(78, 79)...), model.Violated},
		"too few rounds":        {old, measured(1, 2), model.Inconclusive},
		"another load":          {old, other, model.Inconclusive},
		"nothing new":           {old, nil, model.Inconclusive},
		"one of two not run":    {append(other, old...), old, model.Inconclusive},
		"fast, and lossy":       {old, append(measured(200, 201, 202, 203, 204), broken(model.Violated)...), model.Violated},
		"interrupted":           {old, broken(model.Inconclusive), model.Inconclusive},
		"a broken baseline":     {broken(model.Violated), old, model.Inconclusive},
	} {
		if got := bench.Compare(c.before, c.after, 0.1); got.Verdict != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

// Rounds here vary by 8%, and one in ten is disturbed to half its rate. Even so,
// no more than 1% of equal builds may fail.
func TestCompareUnderNoise(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	build := func(speed float64) []bench.Result {
		rates := make([]float64, 20)
		for i := range rates {
			if rates[i] = speed * (1 + 0.08*rng.NormFloat64()); rng.IntN(10) == 0 {
				rates[i] /= 2
			}
		}
		return measured(rates...)
	}
	alarms, caught := 0, 0
	for range 200 {
		if bench.Compare(build(100), build(100), 0.1).Verdict != model.Held {
			alarms++
		}
		if bench.Compare(build(100), build(75), 0.1).Verdict == model.Violated {
			caught++
		}
	}
	if alarms > 2 || caught < 190 {
		t.Fatalf("of 200 comparisons each, %d of equal builds failed and %d slowdowns were caught", alarms, caught)
	}
}

func TestNoFormatGivesASpeedForABrokenRun(t *testing.T) {
	for _, verdict := range []model.Verdict{model.Violated, model.Inconclusive} {
		var out bytes.Buffer
		results := broken(verdict)
		for _, err := range []error{
			bench.WriteTable(&out, results), bench.WriteBenchstat(&out, results), json.NewEncoder(&out).Encode(bench.NewReport(results)),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, banned := range []string{"msgs_per_sec", "ns/op", "held", "\x1b"} {
			if strings.Contains(out.String(), banned) {
				t.Errorf("%q is in:\n%s", banned, &out)
			}
		}
	}
}

func TestBenchstatReadsItsFormat(t *testing.T) {
	var out bytes.Buffer
	if err := bench.WriteBenchstat(&out, append(broken(model.Violated), measured(1000, 2000)...)); err != nil {
		t.Fatal(err)
	}
	total := 0.0
	for lines := benchfmt.NewReader(&out, "out"); lines.Scan(); {
		switch line := lines.Result().(type) {
		case *benchfmt.SyntaxError:
			t.Error(line)
		case *benchfmt.Result:
			rate, _ := line.Value("msgs/s")
			total += rate
		}
	}
	if total != 3000 {
		t.Fatalf("the rates add up to %v", total)
	}
}

func TestReadReport(t *testing.T) {
	saved, err := json.Marshal(bench.NewReport(measured(5, 6, 7, 8, 9)))
	if err != nil {
		t.Fatal(err)
	}
	if r, err := bench.ReadReport(bytes.NewReader(saved)); err != nil || r.MsgsPerSec != 5 ||
		bench.Compare(r.Results, measured(5, 6, 7, 8, 9), 0).Verdict != model.Held {
		t.Fatalf("read %+v with the error %v", r, err)
	}
	for text, want := range map[string]string{
		``:                              "not a benchmark report",
		`{"verdict":"held"}`:            "no results",
		`{"version":99,"results":[{}]}`: "version 99",
		`{"version":1,"results":[{"verdict":"held"}]}`: "no rates",
	} {
		if _, err := bench.ReadReport(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", text, err, want)
		}
	}
}
