//go:build linux && pausepoints

package hostile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/soak"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func isOfAStart(point string) bool { return strings.Contains(point, ".start.") }

// The first server of a restart dies at each point in turn, after each kind of
// outage. The next ones must start, with every check of the service in force.
func TestKillAtEveryPointOfAStart(t *testing.T) {
	points := allPoints(t)
	s := must(soak.NewService())
	defer func() { check(t, s.End()) }()
	for _, point := range points {
		if !isOfAStart(point) {
			continue
		}
		t.Run(point, func(t *testing.T) {
			reached := false
			for outage := range soak.Outages {
				check(t, s.Suffer(outage))
				if _, served := <-must(s.Launch(pointVariable + "=" + point)).Lines(); !served {
					reached = true
				}
				check(t, s.Start())
			}
			if !reached {
				t.Fatal("the point was never reached")
			}
		})
	}
}

func openArray(seg *shm.Segment) *procarray.Array {
	return must(procarray.Open(must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: fewSlots})), "array", procarray.Config{
		Resolve: func(context.Context, procarray.ID) error { return nil },
	}))
}

var closer = peertest.Register("closer", func(seg *shm.Segment, _ []string) error {
	fmt.Println(must(must(openArray(seg).Join(context.Background())).ID(context.Background())))
	dieAt("set.close.released")
	return nil
})

// By then it has no slot, and has yet to put its transaction in doubt.
func TestKillWhileClosingASet(t *testing.T) {
	seg := peertest.Segment(t, sema.SetSize(fewSlots)+procarray.Size(fewSlots))
	array := openArray(seg)
	child := peertest.Start(t, seg, closer)
	child.Expect("1")
	child.Exits(-1)
	seg.Recover()
	if must(array.InProgress(t.Context(), 1)) {
		t.Error("its transaction is still open")
	}
}

// grow starts a segment that has no size, and returns the last byte of each region after adding one to it.
func grow(path string, regions ...string) (last []byte) {
	must(shm.Start(forever, path, shm.Config{}, func(seg *shm.Segment) error {
		for _, name := range regions {
			region := must(seg.Region(name, 10000))
			region[len(region)-1]++
			last = append(last, region[len(region)-1])
		}
		return nil
	})).Close()
	return last
}

var grower = child.Register("grower", func() {
	dieAt(os.Args[2])
	grow(os.Args[1], "new")
})

func TestKillWhileGrowingASegment(t *testing.T) {
	for _, point := range []string{"segment.grow.reserved", "segment.grow.counted"} {
		path := filepath.Join(t.TempDir(), "live")
		for _, want := range []string{"\x01", "\x02\x01"} { // as it creates the segment, and as it restarts it
			child.Start(t, grower, child.Options{Args: []string{path, point}}).Exits(-1)
			if got := grow(path, []string{"kept", "new"}[:len(want)]...); string(got) != want {
				t.Errorf("after a death at %s, the regions end with %v", point, got)
			}
		}
	}
}
