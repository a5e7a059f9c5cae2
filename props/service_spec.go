package props

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/ackward-dev/ackward/chaos"
	"github.com/ackward-dev/ackward/chaos/seam"
	"github.com/ackward-dev/ackward/internal/seam/httpseam"
	"github.com/ackward-dev/ackward/internal/seam/sqlseam"
	"github.com/ackward-dev/ackward/internal/service"
	"github.com/ackward-dev/ackward/internal/service/host"
)

// spec returns the service in the terms of the check, which knows its database and its HTTP client only as seams.
func (s Service) spec() (host.Spec, service.Options) {
	spec := host.Spec{
		Input: s.Input.plain(), Always: plainInvariant(s.Always), Finally: plainInvariant(s.Finally), Queue: host.Queue(s.Broker), Quiet: s.Quiet,
		Ignore: s.Ignore, Decode: map[string]func([]byte) (any, error){},
		Repeatable: s.Repeatable, Alerts: s.Alerts, MayFail: s.MayFail, InvariantsOnly: s.InvariantsOnly, CallersRetry: s.CallersRetry,
	}
	options := service.Options{
		Scripted: s.Search.Script != "", NoRetries: slices.Contains(s.Search.Without, chaos.RequestRetried), Receivers: slices.Collect(maps.Keys(s.Receivers)),
	}
	for path, decode := range s.Decode {
		spec.Decode[path] = decode
	}
	if s.Generate != nil {
		spec.Generate = func(seed int) host.Input { return s.Generate.Example(seed).plain() }
	}
	if own := s.OwnClient; own != nil {
		spec.Own = &host.OwnClient{Patience: own.Patience}
		if own.Server != nil && own.Feed != nil {
			spec.Own.Server, spec.Own.URL = own.Server, own.Server.URL()
			spec.Own.Feed = func(ctx context.Context, prefix string) (host.Feed, error) { return own.Feed(ctx, prefix) }
		}
	}
	var web *host.Seam
	web, options.Mistake = s.web()
	for i, p := range append([]Peer{{"service", s.Database, s.Start, s.Instances, s.Observe}}, s.Peers...) {
		part := host.Part{Name: p.Name, Database: p.database(i), Instances: p.Instances}
		if i > 0 && part.Database == nil {
			part.Database = spec.Parts[0].Database
		}
		for _, o := range p.Observe {
			part.Observe = append(part.Observe, o.what)
		}
		if p.Start != nil {
			part.Start = func(in *host.Instance) { p.Start(newEnv(in, part.Database, web)) }
		}
		spec.Parts, options.Server = append(spec.Parts, part), options.Server || p.Database.URL != ""
	}
	return spec, options
}

func newEnv(in *host.Instance, database, web *host.Seam) *Env {
	env := &Env{Context: in.Context, HTTP: in.Connect(web).(*http.Client), Broker: in.Broker(), instance: in}
	if env.BrokerURL, env.Prefix = in.Address(); database != nil {
		env.DB = in.Connect(database).(*sql.DB)
	}
	return env
}

// database returns the seam of the i'th part's own database, or nil.
func (p Peer) database(i int) *host.Seam {
	db, prefix := p.Database, ""
	if db.Driver+db.URL+db.Schema == "" && db.Migrate == nil {
		return nil
	}
	if i > 0 {
		prefix = p.Name + "'s "
	}
	open := func() (seam.Resource[*sql.DB], error) { return sqlseam.Open(sqlseam.Config(db)) }
	return host.NewSeam(seam.Seam[*sql.DB]{Name: fmt.Sprint("database ", i), Open: open}, prefix)
}

// web returns the seam of the hosts that the service calls.
func (s Service) web() (*host.Seam, error) {
	receivers := map[string]httpseam.Receiver{}
	for name, r := range s.Receivers {
		switch {
		case r.Ordered && r.Unordered:
			return nil, fmt.Errorf("the receiver %q cannot be both Ordered and Unordered", name)
		case r.IgnoresKeys && r.Key != nil:
			return nil, fmt.Errorf("the receiver %q cannot both have a Key and ignore keys", name)
		case name == "" || strings.ContainsAny(name, "/ *"):
			return nil, fmt.Errorf(`the receiver %q would match no call: name a host, such as "pay.example" or "pay.example:8443"`, name)
		}
		receivers[name] = httpseam.Receiver(r)
	}
	open := func() (seam.Resource[*http.Client], error) { return httpseam.New(receivers), nil }
	return host.NewSeam(seam.Seam[*http.Client]{Name: "http", Open: open}, ""), nil
}

func (in Input) plain() (items host.Input) {
	for _, item := range in {
		items = append(items, host.Item(item))
	}
	return items
}

func plainInvariant(invariant func(*State) error) func(*host.State) error {
	if invariant == nil {
		return nil
	}
	return func(s *host.State) error {
		state := State{Published: s.Published}
		state.DB, _ = s.Database.(*sql.DB)
		for _, e := range s.Effects {
			state.Calls = append(state.Calls, callOf(e))
		}
		return invariant(&state)
	}
}
