package props

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/ackward-dev/ackward/internal/output"
	"github.com/ackward-dev/ackward/internal/report"
	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/model"
	"github.com/ackward-dev/ackward/model/history"
)

const scheduleSuffix = ".schedule"

// Save writes the evidence of a violation into dir, and returns the path that
// its files share but for their endings: .schedule if it can be replayed, the
// history as .jsonl, the picture as .html, and a real server's .server.log.
// It replaces no file but its own earlier evidence, and numbers the name instead.
func (r Report) Save(dir string) (base string, err error) {
	if r.Verdict != model.Violated {
		return "", errors.New("there is no violation to save")
	}
	var events bytes.Buffer
	if err := history.Write(&events, r.History); err != nil {
		return "", err
	}
	// The name follows from the content, so that one failure is saved once.
	sum := sha256.Sum256([]byte(cmp.Or(r.Schedule, events.String())))
	base = cmp.Or(r.savedAs, filepath.Join(dir, fmt.Sprintf("%s-%x", r.Violations[0].Kind, sum[:4])))
	return output.Save(base, func(base string) (map[string][]byte, error) {
		files := map[string][]byte{"jsonl": events.Bytes()}
		maps.Copy(files, r.files)
		if r.Schedule != "" && r.savedAs == "" {
			files[scheduleSuffix[1:]] = []byte(r.Schedule)
		}
		var linearization string
		if r.files[search.LinearizationFile] != nil {
			linearization = filepath.Base(base) + "." + search.LinearizationFile
		}
		files["html"], err = r.page(linearization)
		return files, err
	})
}

// WriteHTML writes the report's picture, one page that works offline, to path.
func (r Report) WriteHTML(path string) error {
	page, err := r.page("")
	if err != nil {
		return err
	}
	return os.WriteFile(path, page, 0o666)
}

func (r Report) page(linearization string) ([]byte, error) {
	var page bytes.Buffer
	err := report.Write(&page, report.Page{
		Title: r.subject, History: r.History, Result: r.Result, Story: r.story, Linearization: linearization,
	})
	return page.Bytes(), err
}
