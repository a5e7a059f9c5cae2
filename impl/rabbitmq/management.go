package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/impl/internal/remote"
)

// A management reads policies from the server's HTTP API. A nil one finds none.
type management struct {
	*driver
	client *http.Client
	queues *url.URL // without the password, which errors would quote
	login  *url.Userinfo
}

func newManagement(d *driver, address, vhost string, login *url.Userinfo) (*management, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Opaque != "" || hasAt(u) {
		return nil, errors.New("the option Management must look like https://user:password@host:15671, with special characters percent-encoded")
	}
	login, u.User = cmp.Or(u.User, login), nil
	transport := &http.Transport{DialContext: d.config.Dial, TLSClientConfig: d.config.TLS.Clone(), DisableKeepAlives: true}
	return &management{d, &http.Client{Transport: transport}, u.JoinPath("api/queues", url.PathEscape(vhost)), login}, nil
}

// hasAt finds the end of a password whose start would pass for the host.
func hasAt(u *url.URL) bool { return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") }

type queuePage struct {
	Pages int `json:"page_count"`
	Items []struct {
		Name   string `json:"name"`
		Policy any    `json:"effective_policy_definition"` // an empty one may be a list
	} `json:"items"`
}

// policies returns the policy in force on each queue of the prefix, as it was some
// seconds ago. It leaves out a queue that has not yet reported one.
func (m *management) policies(ctx context.Context) (map[string]map[string]any, error) {
	policies := map[string]map[string]any{}
	for n, pages := 1, 1; m != nil && n <= pages; n++ {
		page, err := m.page(ctx, n)
		if err != nil {
			return nil, fmt.Errorf("read policies from the management API: %w", err)
		}
		pages = page.Pages
		for _, q := range page.Items {
			if q.Policy != nil {
				policies[q.Name], _ = q.Policy.(map[string]any)
			}
		}
	}
	return policies, nil
}

// check refuses a policy that sets one of keys to a value that deletes messages.
func (m *management) check(ctx context.Context, keys ...string) error {
	policies, err := m.policies(ctx)
	for queue, policy := range policies {
		for _, key := range keys {
			value, set := policy[key]
			if number, _ := value.(float64); set && number >= 0 && value != "reject-publish" {
				return m.unsafePolicy(key, queue)
			}
		}
	}
	return err
}

// admit waits until the policies of a subscription's queues are known, and checks them.
func (m *management) admit(ctx context.Context, name string) error {
	for start := time.Now(); m != nil; remote.Sleep(ctx, 250*time.Millisecond) {
		policies, err := m.policies(ctx)
		if err != nil {
			return err
		}
		_, main := policies[m.queue(name)]
		if _, dead := policies[m.dead(name)]; main && dead {
			return m.check(ctx, "delivery-limit", "overflow", "message-ttl", "expires")
		}
		if time.Since(start) > m.config.Timeout/2 {
			return fmt.Errorf("the management API does not show the policy of queue %s, for which it must collect statistics", m.queue(name))
		}
	}
	return nil
}

func (m *management) page(ctx context.Context, n int) (page queuePage, err error) {
	u := *m.queues
	u.RawQuery = url.Values{
		"name": {"^" + regexp.QuoteMeta(m.exchange+".")}, "use_regex": {"true"},
		"page": {strconv.Itoa(n)}, "page_size": {"500"},
		"columns": {"name,effective_policy_definition"},
	}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return page, err
	}
	password, _ := m.login.Password()
	request.SetBasicAuth(m.login.Username(), password)
	response, err := m.client.Do(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page, fmt.Errorf("%s answered %s", u.Host, response.Status)
	}
	err = json.UnmarshalRead(response.Body, &page)
	return page, err
}
