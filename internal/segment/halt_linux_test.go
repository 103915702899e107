package segment_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// staysAt fails if a whole scan finds another halt.
func staysAt(t *testing.T, seg *shm.Segment, halts uint64) {
	t.Helper()
	if awaitScans(t, seg, 2); inside(seg).Halts() != halts {
		t.Fatalf("%d halts, want %d", inside(seg).Halts(), halts)
	}
}

func TestEachStopIsCountedOnceThoughNoPollComesBetween(t *testing.T) {
	t.Parallel()
	seg := peertest.Segment(t, 4096)
	child, _ := startIdler(t, seg, noPoll)
	awaitScans(t, seg, 1)
	staysAt(t, seg, 0) // it is late, but can run
	for range 2 {
		before := inside(seg).Halts()
		child.Stop()
		until(t, "the stop is counted", func() bool { return inside(seg).Halts() > before })
		awaitScans(t, seg, 2) // its last thread may have stopped later than its first
		staysAt(t, seg, inside(seg).Halts())
		child.Continue()
	}
}

var stuckInARepair = peertest.Register("stuck in a repair", func(seg *shm.Segment, _ []string) error {
	segment.SuspendPoll(inside(seg))
	fmt.Println(seg.Self())
	select {}
})

func TestSilenceInAnotherNamespaceIsOneHaltEvenDuringARepair(t *testing.T) {
	t.Parallel()
	seg := peertest.Segment(t, 4096)
	file := must(seg.File())
	defer file.Close()
	foreign, err := child.Launch(child.Role(stuckInARepair), child.Options{Files: []*os.File{file}, Attr: inNewPIDNamespace()})
	if err != nil {
		t.Skip("no PID namespace here:", err)
	}
	defer foreign.Kill()
	until(t, "the silence is counted", func() bool { return inside(seg).Halts() != 0 })
	staysAt(t, seg, inside(seg).Halts())
}

func inNewPIDNamespace() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}
