package sqlseam

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A schema is what decides how a statement is to be rewritten for the run's clock.
type schema struct {
	stamps map[string][]stamp // by table, in lower case
	// readers are the words with which a statement may reach a trigger or view that reads the clock.
	readers []string
	// edits make those read the run's.
	edits        string
	translations map[string]translation
}

// A translation is a text as it is run under one schema.
type translation struct {
	sql string
	// clock says that it needs the clock set, alters that it changes the schema,
	// and uses that it does something else.
	clock, alters, uses bool
	// parts are its statements, if the later ones must be translated after the earlier have run.
	parts []string
}

func (s *schema) translate(text string) translation {
	t, ok := s.translations[text]
	if ok {
		return t
	}
	all := tokenize(text)
	statements := all.statements()
	for _, st := range statements {
		if st.are(0, "create") || st.are(0, "alter") || st.are(0, "drop") {
			t.alters = true
			continue
		}
		t.uses = true
		t.clock = s.follow(st) || t.clock || slices.ContainsFunc(st, func(t token) bool { return slices.Contains(s.readers, t.name()) })
	}
	t.sql = all.String()
	hasArguments := slices.ContainsFunc(all, func(t token) bool { return strings.ContainsAny(t.word[:1], "?$:@") })
	if t.alters && t.uses && !hasArguments {
		for _, st := range tokenize(text).statements() {
			t.parts = append(t.parts, st.String())
		}
	}
	if s.translations == nil || len(s.translations) >= cacheSize {
		s.translations = map[string]translation{}
	}
	s.translations[text] = t
	return t
}

// follow rewrites ts for the run's clock, and reports whether it reads that.
func (s *schema) follow(ts tokens) bool {
	ts.followClock()
	ts.giveStamps(s.stamps)
	return strings.Contains(ts.String(), clockTable)
}

// follow returns the SQL to run for text at the time now. Of a script that
// creates tables and fills them, it runs all but the last statement itself.
func (e *sqlite) follow(text string, now time.Time) (string, error) {
	t := e.schema.translate(text)
	if t.parts != nil {
		return e.runUpToLast(t.parts, now)
	}
	if e.outdated && t.uses {
		if err := e.learnSchema(); err != nil {
			return "", err
		}
		t = e.schema.translate(text)
	}
	if t.alters {
		e.outdated, e.altered = true, true
	}
	if !t.clock {
		return t.sql, nil
	}
	e.clockWasSet = true
	_, err := e.wire.exec(setClock, now.UTC().Format(sqliteLayout))
	return t.sql, err
}

func (e *sqlite) runUpToLast(parts []string, now time.Time) (last string, err error) {
	for i, part := range parts {
		if last, err = e.follow(part, now); err == nil && i < len(parts)-1 {
			err = e.wire.run(last)
		}
		if err != nil {
			return "", err
		}
	}
	return last, nil
}

// learnSchema takes in what has been created. A service that creates its tables
// as it starts does so alike in every run, so what follows from them is kept.
func (e *sqlite) learnSchema() error {
	text, err := e.wire.strings("SELECT group_concat(sql, ';') FROM sqlite_master")
	if err != nil {
		return err
	}
	s := e.schemas[text[0]]
	if s == nil {
		if s, err = readSchema(e.wire); err != nil {
			return err
		}
		if len(e.schemas) >= cacheSize {
			clear(e.schemas)
		}
		e.schemas[text[0]] = s
	}
	e.schema, e.outdated = s, false
	return e.edit(s.edits)
}

func readSchema(w *wire) (*schema, error) {
	defaults, err := w.query(`SELECT lower(m.name), c.name, c.dflt_value FROM sqlite_master m, pragma_table_info(m.name) c
		WHERE m.type = 'table' AND m.rootpage > 0 AND c.dflt_value NOT NULL`)
	if err != nil {
		return nil, err
	}
	s := &schema{stamps: map[string][]stamp{}}
	for _, row := range defaults.Values {
		if table, value := textOf(row[0]), tokenize(textOf(row[2])); s.follow(value) {
			s.stamps[table] = append(s.stamps[table], stamp{textOf(row[1]), value.String()})
		}
	}
	objects, err := w.query("SELECT type, name, sql FROM sqlite_master WHERE type IN ('trigger', 'view')")
	var views []string
	reads := map[string]bool{}
	for _, row := range objects.Values {
		kind, name, old := textOf(row[0]), textOf(row[1]), textOf(row[2])
		if kind == "view" {
			views = append(views, strings.ToLower(name))
		}
		body := tokenize(old)
		if reads[kind] = s.follow(body) || reads[kind]; body.String() != old {
			s.edits += editOf(kind, name, body)
		}
	}
	if reads["view"] { // one view may read another, and a trigger any
		s.readers = views
	}
	if reads["view"] || reads["trigger"] {
		s.readers = append(s.readers, "into", "update", "delete")
	}
	return s, err
}

func editOf(kind, name string, definition tokens) string {
	return fmt.Sprintf("UPDATE sqlite_master SET sql = %s WHERE type = '%s' AND name = %s;", literal(definition.String()), kind, literal(name))
}

// edit changes definitions in place, which unlike creating them anew keeps their rows and their order.
func (e *sqlite) edit(edits string) error {
	if edits == "" {
		return nil
	}
	e.edited = true
	if err := e.wire.run("PRAGMA writable_schema = ON;" + edits); err != nil {
		return err
	}
	return e.reloadSchema()
}

func (e *sqlite) reloadSchema() error {
	e.wire.forget()
	return e.wire.run("PRAGMA writable_schema = RESET")
}
