//go:build !unix

package interrupt

import "os"

var fatalHere []os.Signal
