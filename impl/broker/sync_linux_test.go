package broker_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// BenchmarkBareSync is the floor for a lone publisher: a small write over blocks
// that are already written, and fdatasync.
func BenchmarkBareSync(b *testing.B) {
	const size, record = 1 << 20, 256
	f, err := os.Create(filepath.Join(b.TempDir(), "log"))
	check(b, err)
	defer f.Close()
	buf := make([]byte, size)
	_, err = f.Write(buf)
	check(b, err)
	check(b, f.Sync())
	for i := int64(0); b.Loop(); i++ {
		_, err := f.WriteAt(buf[:record], i*record%size)
		check(b, err)
		check(b, syscall.Fdatasync(int(f.Fd())))
	}
}
