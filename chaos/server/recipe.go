package server

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A recipe is everything that differs between servers.
type recipe struct {
	url      string // with %s for the host and port
	defaults map[string]string
	reserved *regexp.Regexp // settings that would move it out of its folder or off loopback
	plan     func(site) (plan, error)
	hello    string         // the first bytes of a client
	welcome  *regexp.Regexp // the reply of a server that is ready
	version  *regexp.Regexp // finds the version in the log

	advertises  bool // it tells clients where to connect, so the proxy gets a listener of its own
	detaches    bool // its children leave its process group
	refusesRoot bool
}

// A site is the place made for one server.
type site struct {
	dir      string
	ports    [3]string // the first is for clients
	proxy    string
	settings map[string]string
}

// A plan says how to run a server at its site. Commands run in the site's folder.
type plan struct {
	files    map[string]string
	env      []string
	format   []string // runs once, to its end, before the first boot
	sidekick []string // runs beside the server and outlives its crashes
	run      []string
}

var recipes = map[Kind]recipe{
	JetStream: jetStream,
	RabbitMQ:  rabbitMQ,
	Redis:     redis,
	Kafka:     kafka,
	Postgres:  postgres,
}

var settingName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)

// merge lays the user's settings over the defaults.
func (r recipe) merge(user map[string]string) (map[string]string, error) {
	merged := map[string]string{}
	maps.Copy(merged, r.defaults)
	for name, value := range user {
		switch {
		case !settingName.MatchString(name):
			return nil, fmt.Errorf("%q is not the name of a setting", name)
		case strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("setting %s: the value has a control character", name)
		case r.reserved.MatchString(strings.ToLower(name)):
			return nil, fmt.Errorf("setting %s is refused: a private server stays on loopback, in its own folder", name)
		}
		merged[name] = value
	}
	return merged, nil
}

// each formats the name and value of every setting, in order of name.
func (s site) each(format string) []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		lines = append(lines, fmt.Sprintf(format, name, s.settings[name]))
	}
	return lines
}

// config is the text of a configuration file: the settings, then fixed lines.
func (s site) config(format string, fixed ...string) string {
	return strings.Join(append(s.each(format), fixed...), "\n") + "\n"
}
