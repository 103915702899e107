package inspect_test

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const crowds, crowd = 1000, 1000

var crowder = peertest.Register("crowd", func(seg *shm.Segment, _ []string) error {
	applied := must(syncrep.OpenQueue(must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: crowds * crowd})), "applied"))
	for range crowd {
		must(applied.Enqueue(ctx, 9)).Ready()
	}
	fmt.Println("waiting")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
})

// BenchmarkRead has a thousand processes and a million slots, all asleep, on a set with one
// of every primitive. It takes about 5 GiB.
func BenchmarkRead(b *testing.B) {
	seg := peertest.Segment(b, 1<<30)
	open(seg, crowds*crowd)
	for range crowds {
		peertest.Start(b, seg, crowder).Expect("waiting")
	}
	file := must(seg.File())
	defer file.Close()
	for b.Loop() {
		if r := must(inspect.ReadFile(file)); len(r.Processes) != crowds+1 || find(r, "applied").Waiters != crowds*crowd {
			b.Fatalf("%d processes and %d waiters", len(r.Processes), find(r, "applied").Waiters)
		}
	}
}
