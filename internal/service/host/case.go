package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ackward-dev/ackward/model"
)

// Input is props.Input.
type Input []Item

// An Item is a message or a request.
type Item struct {
	model.Message
	Request bool `json:",omitempty"`
}

// maxItems keeps a run short enough to be made thousands of times.
const maxItems = 64

// Complete returns a copy of in whose items all have ids.
func (in Input) Complete() (Input, error) {
	if len(in) > maxItems {
		return nil, fmt.Errorf("the input has %d items, and may have %d; two or three show most bugs", len(in), maxItems)
	}
	in = slices.Clone(in)
	for i := range in {
		item := &in[i]
		if item.Topic == "" {
			return nil, fmt.Errorf("item %d of the input has no topic or endpoint", i+1)
		}
		if err := model.CheckHeaders(item.Headers); err != nil {
			return nil, fmt.Errorf("item %d of the input would be %w", i+1, err)
		}
		if item.ID == "" && item.Request {
			item.ID = fmt.Sprint("request-", i+1)
		} else if item.ID == "" {
			item.ID = fmt.Sprint("message-", i+1)
		}
	}
	return in, nil
}

// HasRequests reports whether any item is a request.
func (in Input) HasRequests() bool {
	return slices.ContainsFunc(in, func(item Item) bool { return item.Request })
}

// A Case is what a run is given: an input, and the mode in which it arrives. A schedule holds it as JSON.
type Case struct {
	Items Input
	Mode
}

// A Mode is a way to run an input. The zero value is the usual one.
type Mode struct {
	// Alone says that no two handlers run at once.
	Alone bool `json:",omitempty"`
	// Retries says that the caller of a request which fails sends it again.
	Retries bool `json:",omitempty"`
	// Eve says that the run begins just before a midnight.
	Eve Eve `json:",omitzero"`
}

// An Eve places a run just before a midnight. The zero value leaves it where it is.
type Eve struct {
	Midnight time.Time
	// Lead is how long before it the run begins.
	Lead time.Duration
}

// IsSet reports whether e places the run.
func (e Eve) IsSet() bool { return e.Lead > 0 }

// plainCase is Case without its methods.
type plainCase Case

// MarshalJSON writes a case of the usual mode as the list of its items.
func (c Case) MarshalJSON() ([]byte, error) {
	if c.Mode == (Mode{}) {
		return json.Marshal(c.Items)
	}
	return json.Marshal(plainCase(c))
}

// UnmarshalJSON also reads a list whose items each hold the mode, as some saved schedules do.
func (c *Case) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if text[0] == '{' {
		return decoder.Decode((*plainCase)(c))
	}
	var items []struct {
		Item
		Mode
	}
	err := decoder.Decode(&items)
	*c = Case{}
	for _, item := range items {
		c.Items, c.Mode = append(c.Items, item.Item), item.Mode
	}
	return err
}
