package shop

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// A Mailer sends email through a provider's HTTP API.
type Mailer struct {
	Client *http.Client
	URL    string
}

// Confirm thanks the customer for an order. The provider sends one email for
// all requests with the same key, and one for each request without.
func (m Mailer) Confirm(ctx context.Context, o Order, key string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	form := url.Values{"to": {o.Customer}, "order": {o.ID}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := m.Client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 300 {
		return fmt.Errorf("confirm order %s: %s", o.ID, resp.Status)
	}
	return nil
}

// Email confirms each paid order. An email cannot join a transaction, so no
// inbox can make it happen once: only the provider can, given the event's id.
//
// Give it a subscription of its own, where it holds up nothing else.
func Email(mailer Mailer) model.Handler {
	return func(ctx context.Context, m model.Message) error {
		e, err := Decode(m)
		if err != nil || e.Type != OrderPaid {
			return err
		}
		return mailer.Confirm(ctx, e.Order, m.ID)
	}
}
