package sqlseam

import (
	"slices"
	"strings"
)

// SQLite's clock cannot be set. So the run's time is kept in a table, which
// statements, triggers and views are rewritten to read. A column's default may
// not read a table, so each INSERT is rewritten to give that column itself.
// Writing the time into the schema instead would cost more than a whole run.
const (
	clockTable   = "ackward_clock"
	createClock  = "CREATE TABLE " + clockTable + " AS SELECT "
	setClock     = "UPDATE " + clockTable + " SET now = ?"
	sqliteNow    = "(SELECT now FROM " + clockTable + ")"
	sqliteLayout = "2006-01-02 15:04:05.000"
)

var (
	clockKeywords = map[string]string{"current_timestamp": "datetime", "current_date": "date", "current_time": "time"}
	// timeValues says which arguments of each function are times.
	timeValues = map[string][]int{
		"date": {0}, "time": {0}, "datetime": {0}, "julianday": {0}, "unixepoch": {0}, "strftime": {1}, "timediff": {0, 1},
	}
)

// followClock rewrites every reading of the clock, inner ones first.
func (ts tokens) followClock() {
	for i, t := range slices.Backward(ts) {
		if f := clockKeywords[t.word]; f != "" && !ts.are(i-1, ".") && !ts.are(i-1, "as") {
			ts[i].text = f + "(" + sqliteNow + ")"
		}
		if timeValues[t.word] == nil || !ts.are(i+1, "(") {
			continue
		}
		args, closed := ts.list(i + 1)
		for _, at := range timeValues[t.word] {
			switch {
			case !ts.are(closed, ")"): // SQLite will refuse it
			case at < len(args):
				args[at].followAsTime()
			case len(args) == 0 && at == 0: // a time that is left out is now
				ts[closed].text = sqliteNow + ")"
			case len(args) == 1 && t.word == "strftime":
				ts[closed].text = ", " + sqliteNow + ")"
			}
		}
	}
}

// followAsTime rewrites an argument that is taken for a time.
func (ts tokens) followAsTime() {
	now := slices.IndexFunc(ts, func(t token) bool { return strings.EqualFold(t.text, "'now'") })
	switch alone := len(ts) == 1; {
	case alone && (now == 0 || ts.are(0, `"now"`)):
		ts[0].text = sqliteNow
	case alone && (ts.are(0, "'subsec'") || ts.are(0, "'subsecond'")):
		ts[0].text = sqliteNow + ", 'subsec'"
	case now >= 0:
		// It may come out as 'now', as coalesce(due, 'now') does, or only compare with that.
		ts[len(ts)-1].text += ", " + ts[now].text + ", " + sqliteNow + ")"
		ts[0].text = "replace(" + ts[0].text
	}
}

// A stamp is a column whose default reads the clock. Its value reads the run's.
type stamp struct{ column, value string }

// giveStamps has every INSERT give the stamps, by table, that it leaves out.
func (ts tokens) giveStamps(stamps map[string][]stamp) {
	for i := range ts {
		if !ts.are(i, "into") {
			continue
		}
		if i++; ts.are(i+1, ".") {
			i += 2
		}
		all := stamps[ts.at(i).name()]
		if i++; ts.are(i, "as") {
			i += 2
		}
		var given []tokens
		if ts.are(i, "(") {
			given, i = ts.list(i)
		}
		var columns, values []string
		for _, s := range all {
			if !slices.ContainsFunc(given, func(column tokens) bool { return column[0].name() == strings.ToLower(s.column) }) {
				columns, values = append(columns, quote(s.column)), append(values, s.value)
			}
		}
		switch names, row := strings.Join(columns, ", "), strings.Join(values, ", "); {
		case columns == nil:
		case ts.are(i, "default", "values"):
			ts[i].text, ts[i+1].text = "("+names+")", "VALUES ("+row+")"
		case ts.are(i, ")"):
			end := ts.until(i+1, func(j int) bool { return ts.are(j, ";") || ts.are(j, "returning") || ts.are(j, "on", "conflict") })
			ts[i].text = ", " + names + ") SELECT *, " + row + " FROM ("
			ts[end-1].text += ") WHERE 1" // without a WHERE, an upsert's ON would be read as a join's
		}
	}
}
