package model_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/ackward-dev/ackward/model"
)

func TestCheckHeaders(t *testing.T) {
	many := func(n int) map[string]string {
		headers := map[string]string{}
		for i := range n {
			headers[strconv.Itoa(i)] = ""
		}
		return headers
	}
	for name, c := range map[string]struct {
		headers map[string]string
		cause   string
	}{
		"none":           {},
		"any bytes":      {headers: map[string]string{"a: b\x00\xff": "\r\n\x00", "ackward": ""}},
		"most":           {headers: many(model.MaxHeaders)},
		"too many":       {many(model.MaxHeaders + 1), "129 headers"},
		"longest name":   {headers: map[string]string{strings.Repeat("n", model.MaxHeaderName): ""}},
		"name too long":  {map[string]string{strings.Repeat("n", model.MaxHeaderName+1): ""}, "256 bytes"},
		"no name":        {map[string]string{"": "v"}, "no name"},
		"reserved":       {map[string]string{"Ackward-Key": "v"}, "reserved"},
		"largest":        {headers: map[string]string{"n": strings.Repeat("v", model.MaxHeaderBytes-1)}},
		"too many bytes": {map[string]string{"n": strings.Repeat("v", model.MaxHeaderBytes)}, "32769 bytes"},
	} {
		err := model.CheckHeaders(c.headers)
		if c.cause == "" && err != nil || c.cause != "" && (!errors.Is(err, model.ErrRefused) || !strings.Contains(err.Error(), c.cause)) {
			t.Errorf("%s: got %v, want cause %q", name, err, c.cause)
		}
	}
}
