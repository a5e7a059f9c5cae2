package catalog

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

// A place is where a target's brokers keep their data, and how they get there.
type place struct {
	dir, url string
	tls      *tls.Config
	dial     func(ctx context.Context, network, addr string) (net.Conn, error)
	patience time.Duration // for a connection; 0 leaves it to the adapter
}

// flags returns the adapter settings of e, which write to the opener and to p.
func (e entry) flags(p *place) (*flag.FlagSet, opener) {
	set := flag.NewFlagSet(e.name, flag.ContinueOnError)
	if e.kind == "" {
		return set, e.adapter(set)
	}
	secure := func() *tls.Config {
		if p.tls == nil {
			p.tls = &tls.Config{}
		}
		return p.tls
	}
	set.Func("tls-ca", "use TLS, and trust the certificates in this PEM file", func(file string) error {
		pem, err := os.ReadFile(file)
		if secure().RootCAs = x509.NewCertPool(); err == nil && !p.tls.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New("the file holds no certificate")
		}
		return err
	})
	set.Func("tls-cert", "use TLS, and show the certificate and key in this PEM file", func(file string) error {
		cert, err := tls.LoadX509KeyPair(file, file)
		secure().Certificates = []tls.Certificate{cert}
		return err
	})
	return set, e.adapter(set)
}

func (e entry) configure(settings map[string]string, p *place) (opener, error) {
	set, open := e.flags(p)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if set.Lookup(name) == nil {
			return nil, fmt.Errorf("%s has no adapter setting %q: choose from %s", e.name, name, strings.Join(namesOf(set), ", "))
		}
		if err := set.Set(name, settings[name]); err != nil {
			return nil, fmt.Errorf("adapter setting %s=%q: %w", name, settings[name], err)
		}
	}
	return open, nil
}

func namesOf(set *flag.FlagSet) (names []string) {
	set.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
	return names
}
