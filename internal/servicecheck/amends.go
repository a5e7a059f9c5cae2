package servicecheck

import (
	"regexp"
	"slices"
	"strings"
)

var idSuffix = regexp.MustCompile(`(id|uuid|key|no|number)$`)

// amends reports whether c is a PATCH of what the POST made. That is so if it
// lies under the POST's path, at the id that the POST gives as the thing's own
// and not as another's; or at that very path, and changes one of its fields.
func (c *called) amends(post *called) bool {
	from, to := post.path(), c.path()
	if !c.merges || !strings.HasPrefix(post.Name, "POST ") || len(from) == 0 || len(to) < len(from) || !slices.Equal(from, to[:len(from)]) {
		return false
	}
	changes := c.facts()
	for name, value := range post.facts() {
		if len(to) == len(from) {
			if other, both := changes[name]; both && other != value && strings.HasPrefix(name, "args") {
				return true
			}
		} else if value == to[len(from)] && namesOwnID(name, from[len(from)-1]) {
			return true
		}
	}
	return false
}

// namesOwnID reports whether a field such as id, data.id or order_no is the id
// of a member of the collection, such as orders.
func namesOwnID(name, collection string) bool {
	bare := strings.NewReplacer("args.", "", "data.", "", "_", "", "-", "", ".", "")
	name = bare.Replace(strings.ToLower(name))
	stem := strings.TrimSuffix(idSuffix.ReplaceAllString(name, ""), "y")
	return name == "id" || name == "uuid" || stem != "" && slices.Contains([]string{stem, stem + "s", stem + "es", stem + "ies", stem + "ys"}, bare.Replace(strings.ToLower(collection)))
}
