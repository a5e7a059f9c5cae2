package servicecheck

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A field is a column, or a part of one that holds JSON.
type field struct{ name, value string }

// add appends v under name. JSON is taken apart and gzip opened, so that a
// generated value in them does not hide the rest.
func (r *record) add(name string, v any) {
	switch v := v.(type) {
	case nil:
		r.fields = append(r.fields, field{name, "NULL"})
	case []byte:
		r.add(name, string(v))
	case string:
		if inner, ok := inflate(v); ok {
			v = inner
		}
		if strings.HasPrefix(v, "eyJ") { // how JSON begins in base64, as in an envelope's []byte
			if inner, ok := fromBase64(v); ok && json.Valid([]byte(inner)) {
				v = inner
			}
		}
		var tree any
		if text := strings.TrimSpace(v); len(text) > 2 && (text[0] == '{' || text[0] == '[') && json.Valid([]byte(text)) {
			decoder := json.NewDecoder(strings.NewReader(text))
			if decoder.UseNumber(); decoder.Decode(&tree) == nil {
				r.addTree(name, tree)
				return
			}
		}
		if v == "NULL" {
			v = `"NULL"`
		}
		r.addText(name, v)
	case int64:
		r.fields = append(r.fields, field{name, strconv.FormatInt(v, 10)})
	case float64:
		r.fields = append(r.fields, field{name, strconv.FormatFloat(v, 'f', -1, 64)})
	case time.Time:
		r.fields = append(r.fields, field{name, v.UTC().Format(time.RFC3339Nano)})
	default:
		r.fields = append(r.fields, field{name, fmt.Sprint(v)})
	}
}

var (
	timeInText = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| ?[+-]\d\d(:?\d\d)?( [A-Z]{3,4})?)?( m=[+-][\d.]+)?|` +
		`\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d [\w+-]+`)
	idInText = regexp.MustCompile(`(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`)
	// Only after a space, or a random token would hold one now and then.
	spanInText = regexp.MustCompile(` (\d+h)?(\d+m)?\d+(\.\d+)?[nµm]?s\b`)
)

// addText takes times, durations and UUIDs out of a longer text, for the same reason.
func (r *record) addText(name, text string) {
	lift := func(pattern *regexp.Regexp, suffix string) {
		whole := text
		text = replaceInside(whole, func(inner string) string {
			return pattern.ReplaceAllStringFunc(inner, func(part string) string {
				if part == whole {
					return part
				}
				bare := strings.TrimPrefix(part, " ")
				r.fields = append(r.fields, field{name + suffix, bare})
				return strings.TrimSuffix(part, bare) + "…"
			})
		})
	}
	if strings.Count(text, "-") >= 2 {
		lift(idInText, ".uuid")
	}
	if strings.Contains(text, ":") {
		lift(timeInText, ".time")
	}
	if strings.Contains(text, " ") && spanInText.MatchString(text) {
		lift(spanInText, ".duration")
	}
	r.fields = append(r.fields, field{name, text})
}

func (r *record) addTree(name string, tree any) {
	switch tree := tree.(type) {
	case map[string]any:
		var ids []string
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			if len(key) == 36 && idInText.MatchString(key) {
				ids = append(ids, key)
			} else {
				r.addTree(name+"."+key, tree[key])
			}
		}
		// A UUID may be generated, and can then neither name a field nor order one.
		slices.SortStableFunc(ids, func(a, b string) int { return strings.Compare(fmt.Sprint(tree[a]), fmt.Sprint(tree[b])) })
		for _, id := range ids {
			r.add(name+".uuid", id)
			r.addTree(name+"[]", tree[id])
		}
	case []any:
		r.add(name+".length", int64(len(tree)))
		for _, item := range tree {
			r.addTree(name+"[]", item)
		}
	default:
		r.add(name, tree)
	}
}

// addValue appends any Go value, as JSON.
func (r *record) addValue(name string, v any) error {
	switch v.(type) {
	case string, []byte:
		r.add(name, v)
		return nil
	}
	text, err := json.Marshal(v)
	if err == nil && bytes.Equal(text, []byte("{}")) && !strings.HasSuffix(fmt.Sprintf("%+v", v), "{}") && !strings.HasSuffix(fmt.Sprint(v), "[]") {
		err = fmt.Errorf("%T has no exported fields", v)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be compared as JSON: %w", r.name, err)
	}
	r.add(name, text)
	return nil
}
