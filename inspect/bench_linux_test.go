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

// A reader looks up each attachment as a process of its own, so a few children can stand
// for a thousand, which would take about 5 GiB.
const (
	children        = 20
	attachmentsEach = 50
	waitersEach     = 1000

	attachments = children * attachmentsEach
	waiters     = attachments * waitersEach
)

var crowder = peertest.Register("crowd", func(seg *shm.Segment, _ []string) error {
	file := must(seg.File())
	for i := range attachmentsEach {
		if i > 0 {
			seg = must(shm.Inherit(file))
		}
		applied := must(syncrep.OpenQueue(must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: waiters})), "applied"))
		for range waitersEach {
			must(applied.Enqueue(ctx, 9)).Ready()
		}
	}
	fmt.Println("waiting")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
})

// BenchmarkRead has a thousand attachments and a million slots, all asleep, on a set with
// one of every primitive.
func BenchmarkRead(b *testing.B) {
	seg := peertest.Segment(b, 1<<30)
	open(seg, waiters)
	for range children {
		c := peertest.Start(b, seg, crowder)
		defer c.Stop() // or the survivors would scan the slots after each kill
		c.Expect("waiting")
	}
	file := must(seg.File())
	defer file.Close()
	for b.Loop() {
		if r := must(inspect.ReadFile(file)); len(r.Processes) != attachments+1 || find(r, "applied").Waiters != waiters {
			b.Fatalf("%d processes and %d waiters", len(r.Processes), find(r, "applied").Waiters)
		}
	}
}
