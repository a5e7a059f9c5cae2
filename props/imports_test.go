package props_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A list of what is allowed also catches the client that nobody thought to forbid.
func TestTheLibraryCompilesNoClientDriverOrCommandLine(t *testing.T) {
	allowed := []string{
		"github.com/ackward-dev/ackward", "github.com/anishathalye/porcupine", "pgregory.net/rapid",
		"github.com/dustin/go-humanize", "github.com/gofrs/flock", "github.com/petermattis/goid", "github.com/rivo/uniseg",
		"github.com/klauspost/compress",
		"golang.org/x/sync", "golang.org/x/sys", "golang.org/x/text", "google.golang.org/protobuf",
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".", "../model/...", "../chaos", "../impl/broker")
	list.Stderr = t.Output()
	out, err := list.Output()
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	if err != nil || len(modules) == 0 {
		t.Fatalf("go list found %v: %v", modules, err)
	}
	for _, module := range modules {
		if !slices.Contains(allowed, module) {
			t.Errorf("every user would compile %s", module)
		}
	}
}
