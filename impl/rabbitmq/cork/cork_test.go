package cork

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBytesKeepTheirOrder(t *testing.T) {
	near, far := net.Pipe()
	conn, sent := Conn(near), make([]byte, 4*limit)
	defer conn.Close()
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		for rest := sent; len(rest) > 0; {
			n, _ := conn.Write(rest[:min(len(rest), 1+int(rest[0]))])
			rest = rest[n:]
		}
	}()
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(far, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the bytes differ, or reading failed: %v", err)
	}
}

func TestAFailureEndsAWaitingWrite(t *testing.T) {
	near, far := net.Pipe()
	conn, ended := Conn(near), make(chan error)
	go func() {
		var err error
		for err == nil {
			_, err = conn.Write(make([]byte, limit))
		}
		ended <- err
	}()
	_, _ = far.Read(make([]byte, 1))
	far.Close()
	if err := <-ended; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
