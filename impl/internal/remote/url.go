package remote

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/impl/adapter"
)

// An Address is a parsed URL that may list several hosts, separated by commas.
type Address struct {
	url.URL // with the first host
	Hosts   []string
	Raw     string
}

var urlParts = regexp.MustCompile(`^(\w+://(?:[^/?#]*@)?)([^/?#@]*)([/?].*)?$`)

// ParseURL parses raw, which must have one of schemes. Its errors never quote
// raw, as those of package url do, because raw may hold a password.
func ParseURL(raw string, schemes ...string) (Address, error) {
	invalid := fmt.Errorf("the URL must look like %s://user:password@host:port, with special characters percent-encoded", schemes[0])
	parts := urlParts.FindStringSubmatch(raw)
	// An @ after the host ends a password whose start would pass for the host.
	if parts == nil || strings.Contains(parts[3], "@") {
		return Address{}, invalid
	}
	a := Address{Hosts: strings.Split(parts[2], ","), Raw: raw}
	for _, host := range slices.Backward(a.Hosts) {
		u, err := url.Parse(parts[1] + host + parts[3])
		if err != nil || !slices.Contains(schemes, u.Scheme) {
			return Address{}, invalid
		}
		a.URL = *u
	}
	return a, nil
}

// URLs returns one whole URL for each host.
func (a Address) URLs() []string {
	urls := make([]string, len(a.Hosts))
	for i, host := range a.Hosts {
		u := a.URL
		u.Host = host
		urls[i] = u.String()
	}
	return urls
}

// Open parses url and completes o, and passes them to open, which gets the
// Timeout for its work. An error names the product and its hosts.
func Open(ctx context.Context, product, url string, schemes []string, o adapter.Options,
	open func(context.Context, Address, Config) (*Broker, error),
) (adapter.Broker, error) {
	addr, err := ParseURL(url, schemes...)
	if err != nil {
		return nil, err
	}
	var b *Broker
	c, err := Config(o).Complete()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		b, err = open(ctx, addr, c)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s at %s: %w", product, strings.Join(addr.Hosts, ","), err)
	}
	return b, nil
}
