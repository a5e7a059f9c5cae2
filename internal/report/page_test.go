package report_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ackward-dev/ackward/internal/report"
	"github.com/ackward-dev/ackward/model"
)

const markup = `</script><img src=x onerror="document.title='ran'">`

// pageOf has a duplicate of markup in one subscription, and a loss in another.
func pageOf(t *testing.T, healthy int) string {
	h := []model.Event{{Op: model.OpSubscribe, Sub: "warehouse", Topic: "orders"}, {Op: model.OpSubscribe, Sub: "mailer", Topic: "mail"}}
	handle := func(id, by string, ack *model.Note) {
		h = append(h,
			model.Event{Op: model.OpDeliver, ID: id, Sub: "warehouse", By: by},
			model.Event{Op: model.OpEffect, ID: id, Sub: "warehouse"},
			model.Event{Op: model.OpAck, ID: id, Sub: "warehouse", Note: ack})
	}
	publish := func(id, topic, key string) {
		h = append(h, model.Event{Op: model.OpPublish, ID: id, Topic: topic, Key: key, By: "checkout"}, model.Event{Op: model.OpConfirm, ID: id})
	}
	for i := range healthy {
		publish(fmt.Sprint("ok-", i), "orders", "calm")
		handle(fmt.Sprint("ok-", i), "w1", nil)
	}
	publish(markup, "orders", "busy")
	handle(markup, "w1", &model.Note{Fault: "the ack is lost"})
	handle(markup, "w2", nil)
	publish("letter", "mail", "")
	h = append(h, model.Event{Op: model.OpDrained})

	var page bytes.Buffer
	if err := report.Write(&page, report.Page{Title: markup, History: h, Result: model.Check(h), Linearization: "porcupine.html"}); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestPageIsSelfContainedAndBounded(t *testing.T) {
	page := pageOf(t, 10_000)
	if len(page) > 200<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	for _, unwanted := range []string{"<img", "http://", "https://", "<link", "@import"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page contains %s", unwanted)
		}
	}
	for _, want := range []string{`href="porcupine.html"`, "the ack is lost", " of 50013 events", "<td>10001</td>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

// probe works the page's controls, and leaves what it saw in the document.
const probe = `<script>
const texts = (selector) => [...document.querySelectorAll(selector)].map((n) => n.textContent).join("|");
const count = (selector) => String(document.querySelectorAll(selector).length);
const choose = (id, value) => { $(id).value = value; $(id).dispatchEvent(new Event("change")); return count("[data-pos]"); };
const saw = { headline: texts("h1"), lanes: texts("#lanes title"), steps: count("#steps li"), images: count("img"),
  fault: texts("#rows .fault text"), mark: texts("#rows .shown .mark"), all: choose("scope", "all"), key: choose("key", "calm") };
choose("key", ""); saw.id = choose("id", "ok-1");
choose("id", ""); saw.sub = choose("sub", "mailer");
choose("case", $("case").options[1].value); saw.second = texts("#rows .shown .mark");
add(document.body, "output", {}, JSON.stringify(saw));
</script>`

func TestPageInABrowser(t *testing.T) {
	var browser string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil && browser == "" {
			browser = path
		}
	}
	if browser == "" && os.Getenv("CI") != "" {
		t.Fatal("chromium is not on PATH")
	} else if browser == "" {
		t.Skip("chromium is not on PATH")
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	if err := os.WriteFile(path, []byte(pageOf(t, 3)+probe), 0o666); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it will not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, browser, append(args, path)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	dom, err := cmd.Output()
	found := regexp.MustCompile(`<output>(.*)</output>`).FindSubmatch(dom)
	if err != nil || found == nil {
		t.Fatalf("the page's script did not finish: %v\n%s", err, &stderr)
	}
	var saw map[string]string
	if err := json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &saw); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"headline": "duplicate effect: warehouse applied " + markup + " twice",
		"lanes":    "checkout|broker|w1|w2", "steps": "6", "images": "0", "fault": "the ack is lost",
		"all": "28", "key": "16", "id": "6", "sub": "12", "second": "▲ letter never took effect",
	} {
		if saw[name] != want {
			t.Errorf("%s: saw %q, want %q", name, saw[name], want)
		}
	}
	if !strings.HasPrefix(saw["mark"], "▲ </script>") {
		t.Errorf("the violation is marked %q", saw["mark"])
	}
}
