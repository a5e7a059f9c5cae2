//go:build !unix

package server

import (
	"errors"
	"fmt"
	"os/exec"
)

var errNoSignals = fmt.Errorf("%w: a private server needs Linux or macOS; connect to one by its URL", errors.ErrUnsupported)

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error
}

func (*Server) spawn([]string) (*process, error) { return nil, errNoSignals }

func (*process) alive() bool   { return false }
func (*process) pause() error  { return errNoSignals }
func (*process) resume() error { return errNoSignals }
func (*process) kill() error   { return errNoSignals }
func (*process) stop() error   { return nil }

type watchdog struct{}

func watch(string) (*watchdog, error) { return nil, errNoSignals }

func (*watchdog) release() error { return nil }
