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
	conn, sent := New(near), make([]byte, 4*limit)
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

func TestAFailureEndsAWaitForRoom(t *testing.T) {
	near, far := net.Pipe()
	conn := New(near)
	_, _ = conn.Write([]byte("ab"))
	_, _ = far.Read(make([]byte, 1)) // the rest of that write is now stuck
	if conn.Room() != nil {
		t.Error("there is no room though nothing waits")
	}
	_, _ = conn.Write(make([]byte, limit))
	room := conn.Room()
	if room == nil {
		t.Fatal("there is room though the buffer is full")
	}
	far.Close()
	<-room
	if _, err := conn.Write([]byte("c")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
