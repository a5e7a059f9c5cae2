package zoo

import (
	"bytes"
	"encoding/json/v2"
	"flag"
	"fmt"
	"go/ast"
	"go/constant"
	"go/format"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/ackward-dev/ackward/internal/search"
	"github.com/ackward-dev/ackward/internal/zoo/unseen"
	"github.com/ackward-dev/ackward/props"
)

var (
	renamed    = flag.Int("renamed", 0, "seeds on which to rename the services and compare their verdicts")
	verdictsTo = flag.String("verdicts-to", "", "the file in which the renamed build leaves its verdicts")
)

// The services are built again with nonsense for their names and words, and
// with other date layouts. No verdict, and no kind of violation, may change.
func TestRenamingChangesNoVerdict(t *testing.T) {
	if *verdictsTo != "" {
		writeJSON(t, *verdictsTo, verdicts(t))
		return
	}
	if *renamed == 0 {
		t.Skip("it builds the zoo again, so it waits for -renamed")
	}
	want := verdicts(t)
	for seed := range uint64(*renamed) {
		r := renamer{rand: rand.New(rand.NewPCG(seed, 0)), words: map[string]string{}, layouts: map[string]string{}, overlay: map[string]string{}}
		r.rewrite(t, "service")
		r.rewrite(t, "unseen")
		t.Logf("seed %d: %d checks, with %d words and %d layouts changed: %q", seed, len(want), len(r.words), len(r.layouts), r.layouts)
		if len(want) < 100 || len(r.words) < 400 || len(r.layouts) < 10 {
			t.Fatal("too little was checked or changed")
		}
		overlay, out := filepath.Join(t.TempDir(), "overlay.json"), filepath.Join(t.TempDir(), "verdicts.json")
		writeJSON(t, overlay, map[string]any{"Replace": r.overlay})
		goTool(t, "test", "-overlay", overlay, "-vet=off", "-run", t.Name(), "-verdicts-to", out)
		var got map[string]verdict
		if err := json.Unmarshal(must(os.ReadFile(out)), &got); err != nil {
			t.Fatal(err)
		}
		retold := 0
		for name, w := range want {
			if g := got[name]; g.Outcome != w.Outcome {
				t.Errorf("seed %d: %s went from %s to %s.\nAs written:\n%s\nRenamed:\n%s", seed, name, w.Outcome, g.Outcome, w.Report, g.Report)
			} else if g.Story != w.Story {
				retold++
			}
		}
		if retold < len(want)/4 {
			t.Errorf("seed %d: only %d stories changed, so the renamed source cannot have run", seed, retold)
		}
	}
}

type verdict struct{ Outcome, Story, Report string }

// verdicts checks the services on the budgets of the quick tests.
func verdicts(t *testing.T) map[string]verdict {
	var mu sync.Mutex
	all := map[string]verdict{}
	t.Run("verdicts", func(t *testing.T) {
		add := func(name string, broken bool, check func(*testing.T, bool, props.Search) props.Report) {
			name = fmt.Sprint(name, ",broken=", broken)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				search.Tune(t, search.Tuning{Grow: true, KeepAsFound: true, SimulatedOnly: true})
				s := props.Search{Seed: 1, Schedules: shortTwinSchedules, ReportOnly: true}
				if !broken {
					s.Schedules, s.Shard = quickTwinSchedules, quickTwinShard
				}
				r := check(t, broken, s)
				outcome := fmt.Sprint(r.Verdict)
				if len(r.Violations) > 0 {
					outcome += fmt.Sprintf(" (%s)", r.Violations[0].Kind)
				}
				mu.Lock()
				defer mu.Unlock()
				all[name] = verdict{outcome, r.Story, r.String()}
			})
		}
		for _, bug := range All() {
			// Bug 16 differs from 15 in one condition, and would take a third of the whole time.
			if bug.Number == 16 || !strings.Contains(runtime.FuncForPC(reflect.ValueOf(bug.Check).Pointer()).Name(), "checkService") {
				continue
			}
			add(fmt.Sprint(bug.Number), false, bug.Check)
			if bug.Number <= 44 { // The others take hundreds of schedules.
				add(fmt.Sprint(bug.Number), true, bug.Check)
			}
		}
		for _, p := range unseen.Pairs {
			for _, broken := range []bool{false, true} {
				add(p.Name, broken, checkService(func(broken bool) props.Service {
					s := p.Service(broken)
					if p.Declare != nil {
						p.Declare(&s)
					}
					return s
				}))
			}
		}
	})
	return all
}

// A renamer gives a word the same nonsense wherever it stands, so that a query
// still fits its schema, and a JSON text the fields that read it.
type renamer struct {
	rand                    *rand.Rand
	words, layouts, overlay map[string]string
}

var (
	// A formatting verb, a word with the bracket that makes it an SQL function, or a word.
	wordPattern = regexp.MustCompile(`%[\d.]*[a-zA-Z]|[a-zA-Z][a-zA-Z_]+\(?`)
	// These texts and words have their meaning from Go, SQL or HTTP, and not from the service.
	standardText  = regexp.MustCompile(`^(pgx|SQLITE_BUSY|Content-Type|Idempotency-Key|traceparent|(application|text)/.*)$`)
	standardWords = strings.Fields("json https excluded old new rowid true false bigint now year")
	// The part of a layout that shows less than a second.
	fraction = regexp.MustCompile(`\.(000+|999+)`)
)

// rewrite adds the files of a package to the overlay.
func (r *renamer) rewrite(t *testing.T, dir string) {
	fset := token.NewFileSet()
	var files []*ast.File
	for name := range strings.FieldsSeq(goTool(t, "list", "-f", `{{join .GoFiles " "}}`, "./"+dir)) {
		files = append(files, must(parser.ParseFile(fset, must(filepath.Abs(filepath.Join(dir, name))), nil, 0)))
	}
	exports := map[string]string{}
	for line := range strings.SplitSeq(goTool(t, "list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}", "./"+dir), "\n") {
		path, export, _ := strings.Cut(line, " ")
		exports[path] = export
	}
	config := types.Config{Importer: importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}}
	pkg := must(config.Check(dir, fset, files, info))
	// This file names the pairs for the tests, and no check sees what it declares.
	inTable := func(p token.Pos) bool { return filepath.Base(fset.File(p).Name()) == "unseen.go" }
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.ImportSpec:
				return false
			case *ast.Ident:
				// Fields and types reach a check by reflection, and functions by the stack.
				if o := info.ObjectOf(n); o != nil && o.Pkg() == pkg {
					v, _ := o.(*types.Var)
					field := v != nil && v.IsField() && (!v.Embedded() || !v.Exported())
					if field && !inTable(o.Pos()) || o.Parent() == pkg.Scope() && !o.Exported() {
						n.Name = r.word(n.Name)
					}
				}
			case *ast.CallExpr:
				if f, ok := n.Fun.(*ast.SelectorExpr); ok && slices.Contains([]string{"Format", "ParseInLocation"}, f.Sel.Name) {
					// Unlike a literal, an identifier is not renamed again on the way down.
					n.Args[0] = ast.NewIdent(strconv.Quote(r.layout(constant.StringVal(info.Types[n.Args[0]].Value))))
				}
			case *ast.BasicLit:
				if n.Kind == token.STRING && !inTable(n.Pos()) {
					n.Value = strconv.Quote(r.text(must(strconv.Unquote(n.Value))))
				}
			}
			return true
		})
		var source bytes.Buffer
		if err := format.Node(&source, fset, file); err != nil {
			t.Fatal(err)
		}
		path := fset.File(file.Pos()).Name()
		r.overlay[path] = filepath.Join(t.ArtifactDir(), dir+"-"+filepath.Base(path))
		write(t, r.overlay[path], source.Bytes())
	}
}

func (r *renamer) text(s string) string {
	if standardText.MatchString(s) {
		return s
	}
	return wordPattern.ReplaceAllStringFunc(s, func(w string) string {
		keyword := w == strings.ToUpper(w) && w != s // of SQL, or a method of HTTP
		if keyword || w[0] == '%' || strings.HasSuffix(w, "(") || slices.Contains(standardWords, w) {
			return w
		}
		return r.word(w)
	})
}

// word keeps the length and the capitals of w. Without vowels it spells no keyword.
func (r *renamer) word(w string) string {
	const letters = "bdfgjkmnpqrvwxz"
	lower := strings.ToLower(w)
	for r.words[lower] == "" {
		fresh := strings.Map(func(rune) rune { return rune(letters[r.rand.IntN(len(letters))]) }, lower)
		if fresh != lower && !slices.Contains(slices.Collect(maps.Values(r.words)), fresh) {
			r.words[lower] = fresh
		}
	}
	fresh := []rune(r.words[lower])
	for i, c := range []rune(w) {
		if unicode.IsUpper(c) {
			fresh[i] = unicode.ToUpper(fresh[i])
		}
	}
	return string(fresh)
}

// layout shuffles the units that old shows, and spells and parts them anew. No
// service here sorts by a time that it has formatted.
func (r *renamer) layout(old string) string {
	if r.layouts[old] != "" {
		return r.layouts[old]
	}
	pick := func(among ...string) string { return among[r.rand.IntN(len(among))] }
	at := time.Date(2001, 1, 1, 1, 1, 1, 0, time.UTC)
	shows := func(other time.Time) bool { return other.Format(old) != at.Format(old) }
	second := "05" + strings.ReplaceAll(fraction.FindString(old), "9", "0")
	var units []string
	// Each step keeps the day of the week, which a layout may show too.
	for _, u := range []struct {
		next   time.Time
		layout string
	}{
		{at.AddDate(28, 0, 0), pick("2006", "06")}, {at.AddDate(0, 9, 0), pick("01", "Jan", "January")}, {at.AddDate(0, 0, 7), "02"},
		{at.Add(time.Hour), pick("15", "03PM")}, {at.Add(time.Minute), "04"}, {at.Add(time.Second), second},
	} {
		if shows(u.next) {
			units = append(units, u.layout)
		}
	}
	r.rand.Shuffle(len(units), reflect.Swapper(units))
	r.layouts[old] = strings.Join(units, pick("-", "/", ":", " ", "~", "x")) + pick("!", "h", "=")
	return r.layouts[old]
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func writeJSON(t *testing.T, path string, v any) { write(t, path, must(json.Marshal(v))) }

func write(t *testing.T, path string, data []byte) {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
