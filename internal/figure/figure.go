// Package figure writes measurements to the few digits that they deserve.
package figure

import (
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Round keeps a number of significant digits of v.
func Round(v float64, digits int) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64) // it reads what it wrote
	return v
}

// Rate writes three digits of v in full, as "12,300,000".
func Rate(v float64) string { return humanize.Commaf(Round(v, 3)) }

// Brief writes three digits of v with a prefix, as "12.3M".
func Brief(v float64) string {
	if v < 1000 {
		return Rate(v)
	}
	return strings.ReplaceAll(humanize.SI(Round(v, 3), ""), " ", "")
}

// Time writes three digits of d, as "1.23ms".
func Time(d time.Duration) string { return time.Duration(Round(float64(d), 3)).String() }
