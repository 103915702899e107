package park

import (
	"testing"

	"github.com/wakeup/wakeup/internal/table"
)

func TestHotStateFillsWholeCacheLines(t *testing.T) {
	for name, size := range map[string]int{
		"Slot":     table.SizeOf[Slot](),
		"counters": table.SizeOf[counters](),
		"doorbell": table.SizeOf[doorbell](),
	} {
		if size%table.CacheLine != 0 {
			t.Errorf("%s has %d bytes", name, size)
		}
	}
}
