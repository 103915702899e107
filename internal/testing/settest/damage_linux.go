package settest

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/wakeup/wakeup/sema"
)

// regionHeader is spared: damage there only keeps anyone from opening the region.
const regionHeader = 64

// Damage scribbles on a region in many seeded ways, each from a sound start. It
// fails unless use and repairs return every time, whatever their errors. use
// gets a context that soon ends; open prepares it, and runs before the damage.
func Damage(t *testing.T, region string, size int, open func(*sema.Set) (use func(context.Context), err error)) {
	rounds := uint64(150)
	if testing.Short() {
		rounds = 20
	}
	seg, set := Segment(t)
	use, err := open(set)
	Check(t, err)
	mem, err := seg.Region(region, size)
	Check(t, err)
	use(t.Context())
	sound := append([]byte(nil), mem...)

	for seed := range rounds {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			copy(mem[regionHeader:], sound[regionHeader:])
			scribble(rand.New(rand.NewPCG(seed, 0)), mem[regionHeader:])
			try := func(int) error {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Millisecond)
				defer cancel()
				use(ctx)
				return nil
			}
			Together(t, 3, try)
			MakeRepairsDue(t, seg)
			Expect(t, Go(func() error { seg.Recover(); return nil }))
			Together(t, 3, try)
		}) {
			return
		}
	}
}

// scribble favours the start of a cache line, where the words that steer a
// protocol lie, and small values, which pass for indices and states.
func scribble(r *rand.Rand, mem []byte) {
	oneIn := 1 << r.IntN(6)
	for offset := 0; offset+4 <= len(mem); offset += 4 {
		if r.IntN(oneIn*(1+offset%64/16)) != 0 {
			continue
		}
		values := [...]uint32{0, r.Uint32N(8), r.Uint32N(4 * Slots), 1 << r.IntN(32), r.Uint32(), ^uint32(0)}
		binary.NativeEndian.PutUint32(mem[offset:], values[r.IntN(len(values))])
	}
}
