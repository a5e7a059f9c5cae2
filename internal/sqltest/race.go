package sqltest

import (
	"runtime/debug"
	"slices"
	"testing"
)

// UnderRace reports whether the race detector is on, which makes SQLite over ten times slower.
func UnderRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// SkipUnderRace is for a test of verdicts that makes many runs, and gives the race
// detector nothing that other tests do not. CI runs it without the detector.
func SkipUnderRace(t *testing.T) {
	t.Helper()
	if UnderRace() {
		t.Skip("it runs only without -race")
	}
}
