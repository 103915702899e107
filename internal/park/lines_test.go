package park

import (
	"testing"

	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/table"
)

func TestHotStateFillsWholeCacheLines(t *testing.T) {
	for name, size := range map[string]int{
		"Slot":     overlay.Size[Slot](),
		"counters": overlay.Size[counters](),
		"doorbell": overlay.Size[doorbell](),
	} {
		if size%table.CacheLine != 0 {
			t.Errorf("%s has %d bytes", name, size)
		}
	}
}
