package httpseam

import (
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
)

// arguments returns the fields of a form, so that a generated value or a random
// boundary does not hide the others. Any other body it returns as it is.
func arguments(contentType, body string) any {
	var form url.Values
	switch kind, params, err := mime.ParseMediaType(contentType); {
	case err != nil:
	case kind == "application/x-www-form-urlencoded":
		if parsed, err := url.ParseQuery(body); err == nil {
			form = parsed
		}
	case strings.HasPrefix(kind, "multipart/"):
		form = parts(multipart.NewReader(strings.NewReader(body), params["boundary"]))
	}
	if form == nil {
		return body
	}
	fields := map[string]string{}
	for name, values := range form {
		fields[name] = strings.Join(values, ",")
	}
	return fields
}

// parts returns nil for a body that is malformed.
func parts(r *multipart.Reader) url.Values {
	form := url.Values{}
	for {
		part, err := r.NextPart()
		if err == io.EOF { //nolint:errorlint // a body that ends early gives a wrapped EOF
			return form
		} else if err != nil {
			return nil
		}
		content, err := io.ReadAll(part)
		if err != nil {
			return nil
		}
		form.Add(part.FormName(), string(content))
	}
}
