package zoo

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestThePageListsEveryBugWithItsRemedy(t *testing.T) {
	page, err := os.ReadFile("../../docs/detection.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range All() {
		if line := fmt.Sprintf("| %d | %s | %s |", b.Number, b.Mechanism, b.Remedy); !strings.Contains(string(page), line) {
			t.Errorf("the page lacks: %s", line)
		}
	}
}
