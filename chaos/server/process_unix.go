//go:build unix

package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a program in a process group of its own, where the terminal's
// Ctrl-C does not reach it and one signal reaches its children.
type process struct {
	cmd      *exec.Cmd
	detaches bool     // its children leave the group
	lifeline *os.File // ends when it and all its children have
	exited   chan struct{}
	err      error // set before exited is closed
}

func (s *Server) spawn(argv []string) (*process, error) {
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	// Variables such as PGPORT or RABBITMQ_NODENAME are meant for other servers.
	cmd.Env = append([]string{"PATH=" + searchPath(), "HOME=" + s.dir, "LC_ALL=C.UTF-8"}, s.plan.env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.recipe.refusesRoot && os.Geteuid() == 0 {
		if cmd.SysProcAttr.Credential, err = handOver(s.dir); err != nil {
			return nil, err
		}
	}
	lifeline, inherited, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer inherited.Close()
	cmd.ExtraFiles = []*os.File{inherited}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		if cmd.SysProcAttr.Credential != nil && errors.Is(err, os.ErrPermission) {
			err = fmt.Errorf("%w (it runs as the user nobody, who must be able to reach it and %s)", err, s.dir)
		}
		return nil, err
	}
	p := &process{cmd: cmd, detaches: s.recipe.detaches, lifeline: lifeline, exited: make(chan struct{})}
	s.watchdog.tell("started", cmd.Process.Pid)
	go func() {
		p.err = cmd.Wait()
		p.awaitChildren()
		s.watchdog.tell("ended", cmd.Process.Pid)
		close(p.exited)
	}()
	return p, nil
}

// awaitChildren follows the end of p. A child that is still dying holds the
// port, the node's name or the shared memory, and a new server would give up.
func (p *process) awaitChildren() {
	defer p.lifeline.Close()
	if p.lifeline.SetReadDeadline(time.Now().Add(20*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, p.lifeline)
	}
}

// handOver gives dir to the user nobody.
func handOver(dir string) (*syscall.Credential, error) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("this server refuses to run as root: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func (p *process) alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// signal sends sig to p and its children.
func (p *process) signal(sig syscall.Signal) (err error) {
	if !p.alive() {
		return nil
	}
	pid := p.cmd.Process.Pid
	var children []byte
	if p.detaches {
		// Stopped first, so that it starts no child after the listing.
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		children, err = childrenOf(pid)
	}
	// A signal to our own child fails only if that has ended.
	for field := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(field); err == nil {
			_ = syscall.Kill(child, sig)
		}
	}
	_ = syscall.Kill(-pid, sig)
	return err
}

func childrenOf(pid int) ([]byte, error) {
	pgrep, err := program("pgrep") // which conda installs off PATH
	if err != nil {
		return nil, err
	}
	children, err := exec.Command(pgrep, "-P", strconv.Itoa(pid)).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		err = nil // there are none
	}
	return children, err
}

func (p *process) pause() error  { return p.signal(syscall.SIGSTOP) }
func (p *process) resume() error { return p.signal(syscall.SIGCONT) }

func (p *process) kill() error {
	if !p.alive() {
		return nil
	}
	err := p.signal(syscall.SIGKILL)
	<-p.exited
	return err
}

// stop ends p for good. Its data is about to go, so nothing needs saving, but
// PostgreSQL frees its shared memory only if it is asked to quit.
func (p *process) stop() error {
	if p.alive() && p.detaches {
		_ = p.resume() // kill reports the same failure
		_ = p.cmd.Process.Signal(syscall.SIGQUIT)
		select {
		case <-p.exited:
		case <-time.After(10 * time.Second):
		}
	}
	return p.kill()
}

// A watchdog is a shell that outlives us. When its input ends, as it does
// however we die, it ends the processes still running and removes the folder.
type watchdog struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

const watchdogScript = `
trap '' HUP INT TERM
while read -r what pid; do
	case $what in
	started) live="$live $pid" ;;
	ended) live=$(for p in $live; do [ "$p" = "$pid" ] || echo "$p"; done) ;;
	esac
done
if [ -n "$live" ]; then
	for p in $live; do kill -s CONT -- "-$p" $(pgrep -P "$p"); kill -s QUIT "$p"; done
	sleep 1
	for p in $live; do kill -s KILL -- "-$p"; done
fi
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
`

func watch(dir string) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "ackward-watchdog", dir)
	cmd.Env = []string{"PATH=/bin:/usr/bin:" + searchPath()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &watchdog{cmd, input}, nil
}

func (w *watchdog) tell(what string, pid int) { fmt.Fprintln(w.input, what, pid) }

// release lets the watchdog clean up now, and waits for it.
func (w *watchdog) release() error {
	w.input.Close()
	if err := w.cmd.Wait(); err != nil {
		return fmt.Errorf("remove %s: %w", w.cmd.Args[len(w.cmd.Args)-1], err)
	}
	return nil
}
