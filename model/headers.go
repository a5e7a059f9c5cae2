package model

import (
	"fmt"
	"strings"
)

// The limits on the headers of one message.
const (
	// MaxHeaders is how many it may have.
	MaxHeaders = 128
	// MaxHeaderName is the length of a name, in bytes.
	MaxHeaderName = 255
	// MaxHeaderBytes is the length of all names and values together.
	MaxHeaderBytes = 32 << 10
)

// ReservedHeaderPrefix begins the names of the headers that adapters keep for
// themselves, in any case of its letters.
const ReservedHeaderPrefix = "ackward-"

// CheckHeaders returns an error that wraps [ErrRefused] if headers exceed a
// limit, or if a name is empty or reserved. Names and values may hold any bytes,
// and case matters. An adapter also refuses the names that its server acts on.
func CheckHeaders(headers map[string]string) error {
	if len(headers) > MaxHeaders {
		return fmt.Errorf("%w: it has %d headers, and the limit is %d", ErrRefused, len(headers), MaxHeaders)
	}
	size := 0
	for name, value := range headers {
		switch prefix := name[:min(len(name), len(ReservedHeaderPrefix))]; {
		case name == "":
			return fmt.Errorf("%w: a header has no name", ErrRefused)
		case len(name) > MaxHeaderName:
			return fmt.Errorf("%w: the name of header %.32q has %d bytes, and the limit is %d", ErrRefused, name, len(name), MaxHeaderName)
		case strings.EqualFold(prefix, ReservedHeaderPrefix):
			return fmt.Errorf("%w: header %q: names that begin with %q are reserved", ErrRefused, name, ReservedHeaderPrefix)
		}
		size += len(name) + len(value)
	}
	if size > MaxHeaderBytes {
		return fmt.Errorf("%w: its headers have %d bytes, and the limit is %d", ErrRefused, size, MaxHeaderBytes)
	}
	return nil
}
