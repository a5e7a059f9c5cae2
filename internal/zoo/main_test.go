package zoo

import (
	"testing"

	"github.com/ackward-dev/ackward/internal/sqltest"
)

func TestMain(m *testing.M) { sqltest.Main(m) }
