//go:build linux && pausepoints

package hostile

import (
	"context"
	"fmt"
	"strings"
	"testing"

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
