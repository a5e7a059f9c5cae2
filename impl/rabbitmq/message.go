package rabbitmq

import (
	"cmp"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ackward-dev/ackward/impl/internal/remote"
	"github.com/ackward-dev/ackward/model"
)

// The headers that the adapter keeps for itself.
const (
	idHeader   = "ackward-id" // if message-id is absent, or cannot hold the id
	keyHeader  = "ackward-key"
	copyHeader = "ackward-copy" // tells a revived letter from the message that died

	// These hold what the server would act on again if a copy had it in place.
	expirationHeader = "ackward-expiration"
	userHeader       = "ackward-user-id"
	ccHeader         = "ackward-cc"
)

// serverHeaders are those that RabbitMQ routes by, or writes.
var serverHeaders = []string{
	"CC", "BCC", "x-delivery-count", "x-acquired-count", "x-death",
	"x-first-death-exchange", "x-first-death-queue", "x-first-death-reason",
	"x-last-death-exchange", "x-last-death-queue", "x-last-death-reason",
	"timestamp_in_ms", "x-opt-rabbitmq-received-time", "x-routed-by",
}

// hidden reports whether a publish would refuse name, so that no handler may see it.
func hidden(name string) bool {
	return name == "" || strings.HasPrefix(strings.ToLower(name), model.ReservedHeaderPrefix) || slices.Contains(serverHeaders, name)
}

// Check implements [remote.Checker].
func (*driver) Check(m *model.Message) error {
	for name := range m.Headers {
		if slices.Contains(serverHeaders, name) {
			return remote.Refuse("header %q is RabbitMQ's own", name)
		}
	}
	return nil
}

// encode escapes nothing, since the names and strings of a table hold any bytes.
func encode(m model.Message, mode uint8) amqp.Publishing {
	p := amqp.Publishing{MessageId: m.ID, Body: m.Payload, DeliveryMode: mode, Headers: amqp.Table{keyHeader: m.Key}}
	if len(m.ID) > math.MaxUint8 || !utf8.ValidString(m.ID) {
		p.MessageId, p.Headers[idHeader] = "", m.ID
	}
	for name, value := range m.Headers {
		p.Headers[name] = value
	}
	return p
}

// decode leaves the id empty if another producer gave none.
func decode(d *amqp.Delivery) model.Message {
	m := model.Message{ID: d.MessageId, Payload: d.Body}
	for name, value := range d.Headers {
		switch {
		case name == keyHeader:
			m.Key = text(value)
		case name == idHeader:
			m.ID = cmp.Or(m.ID, text(value))
		case !hidden(name):
			if m.Headers == nil {
				m.Headers = map[string]string{}
			}
			m.Headers[name] = text(value)
		}
	}
	return m
}

// text is how a handler sees a value of another producer's.
func text(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case amqp.Table, []any, amqp.Decimal:
		if s, err := json.Marshal(v, json.Deterministic(true)); err == nil {
			return string(s)
		}
	}
	return fmt.Sprint(value)
}

// plain reports whether [encode] can make d again from what [decode] returns.
func plain(d *amqp.Delivery) bool {
	for name, value := range d.Headers {
		_, isString := value.(string)
		if name != keyHeader && name != "x-delivery-count" && (!isString || hidden(name)) {
			return false
		}
	}
	return d.Priority == 0 && d.Timestamp.IsZero() &&
		cmp.Or(d.ContentType, d.ContentEncoding, d.CorrelationId, d.ReplyTo, d.Expiration, d.Type, d.UserId, d.AppId) == ""
}

// copyOf returns m as its producer sent it, to be published again. It moves to
// headers what the server would act on: CC would send further copies, and only
// that user may publish with a user-id.
func (d *driver) copyOf(m *amqp.Delivery) amqp.Publishing {
	p := amqp.Publishing{
		Headers: amqp.Table{}, Body: m.Body, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
		DeliveryMode: m.DeliveryMode, Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo,
		MessageId: m.MessageId, Timestamp: m.Timestamp, Type: m.Type, AppId: m.AppId,
		Expiration: cmp.Or(m.Expiration, text(m.Headers[expirationHeader])),
	}
	maps.Copy(p.Headers, m.Headers)
	for _, name := range []string{"x-delivery-count", "x-acquired-count", "CC", expirationHeader} {
		delete(p.Headers, name)
	}
	if cc, ok := m.Headers["CC"]; ok {
		p.Headers[ccHeader] = cc
	}
	if m.UserId == d.user {
		p.UserId = m.UserId
	} else if m.UserId != "" {
		p.Headers[userHeader] = m.UserId
	}
	return p
}

// letterOf is copyOf for the dead letters, where a message must not expire.
func (d *driver) letterOf(m *amqp.Delivery) amqp.Publishing {
	p := d.copyOf(m)
	if p.Expiration != "" {
		p.Headers[expirationHeader], p.Expiration = p.Expiration, ""
	}
	return p
}

// rename gives m an id of its own, which the copies made of it will keep. Nothing
// that the server sends could serve: two messages may be alike in every byte.
func rename(m *amqp.Delivery) {
	if m.Headers == nil {
		m.Headers = amqp.Table{}
	}
	m.MessageId, m.Headers[idHeader] = "", rand.Text()
}
