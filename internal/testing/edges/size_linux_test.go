package edges

import (
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// A program may have given its segment a size of its own, which must stay enough.
func TestSlotCostsNoMoreThanItDidInTheFirstRelease(t *testing.T) {
	const slots = 1 << 20
	for name, size := range map[string]struct{ now, released int }{
		"set":      {sema.SetSize(slots), 18_546_880},
		"queue":    {syncrep.QueueSize(slots), 46_676_608},
		"primary":  {syncrep.PrimarySize(slots), 55_081_984},
		"group":    {group.Size[int](slots), 167_905_856},
		"registry": {cond.Size(slots), 8_521_920},
		"array":    {procarray.Size(slots), 202_538_240},
	} {
		if size.now > size.released+size.released/100 {
			t.Errorf("a %s takes %d bytes, and took %d", name, size.now, size.released)
		}
	}
}
