// Package report writes self-contained HTML pages that work offline.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"github.com/ackward-dev/ackward/internal/story"
	"github.com/ackward-dev/ackward/model"
)

var (
	// baseCSS has the colours and type that every page shares.
	//go:embed base.css
	baseCSS string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
	//go:embed page.html
	pageHTML string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"name": story.Name}).Parse(pageHTML))
)

// A Page is the report on one history.
type Page struct {
	Title   string
	History []model.Event
	// Result's violations refer to positions in History.
	Result model.Result
	// Story tells the first violation. If it is empty, [story.Tell] does.
	Story story.Story
	// Linearization is a relative link to porcupine's page, if there is one.
	Linearization string
	// Summary has the figures of the whole run, where History is an excerpt.
	// If it is nil they are counted from History.
	Summary *model.Summary
}

// Write writes p as one HTML file. Of a long history it shows the events that
// bear on the violations.
func Write(w io.Writer, p Page) error {
	if p.Summary == nil {
		var c model.Checker
		c.Add(p.History...)
		_, summary := c.Summarize()
		p.Summary = &summary
	}
	data := newDiagram(p)
	err := pageTemplate.Execute(w, struct {
		Page
		Data diagram
		CSS  template.CSS
		JS   template.JS
	}{p, data, template.CSS(baseCSS + pageCSS), template.JS(pageJS)})
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}
