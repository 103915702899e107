//go:build linux && pausepoints

package hostile

// No worker is chosen as the victim, since it would have to be lucky enough to lead
// or to repair. The point is armed in shared memory, and the first worker to reach it dies.
// A point that plain load does not pass through has a setup that brings it about.

import (
	"hash/crc32"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/soak"
	"github.com/wakeup/wakeup/shm"
)

// A setup is what must happen for a worker to reach some points.
type setup struct {
	points string // a regular expression
	death  string // another worker dies here first, and so leaves something to repair
	stall  string // workers wait here for longer than any impatient actor does
	alone  bool   // nobody waits for the weighted semaphore
	waiter bool   // a survivor is in the primary's queue throughout
}

// setups are tried in order.
var setups = []setup{
	{points: `^lock\.repair\.`, death: "lock.write.claimed"},
	{points: `^procarray\.(rebuild|repair)\.`, death: "procarray.end.cleared"},
	{points: `^queue\.rebuild\.`, death: "primary.release.raised", waiter: true},
	{points: `recover|repair|rebuild|vacate\.`, death: "registry.signal.chosen"},
	{points: `^group\.waitout\.`, stall: "group.lead.running"},
	{points: `^permits\.retake\.`, alone: true},
}

func setupFor(t *testing.T, point string, all []string) setup {
	for _, s := range setups {
		if !regexp.MustCompile(s.points).MatchString(point) {
			continue
		}
		for _, needed := range []string{s.death, s.stall} {
			if needed != "" && !slices.Contains(all, needed) {
				t.Fatalf("the setup for %s names %s, which is no pause point", s.points, needed)
			}
		}
		return s
	}
	return setup{}
}

// A trap is the shared state by which the test has workers die. It names points by
// their hashes, and the empty name's is 0.
type trap struct {
	due      atomic.Uint64 // the point of the next death, and in the high half that of the one after
	repairs  atomic.Bool   // the last death is of a worker that repairs the first
	stall    atomic.Uint32
	protocol atomic.Uint32 // of the last death's point
	dying    [soak.Workers]atomic.Bool
}

func openTrap(seg *shm.Segment) *trap { return must(shm.Value[trap](seg, "trap")) }

func hash(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

func protocolOf(point string) string {
	protocol, _, _ := strings.Cut(point, ".")
	return protocol
}

func (tr *trap) arm(point string, s setup) {
	tr.repairs.Store(s.death != "")
	tr.stall.Store(hash(s.stall))
	tr.protocol.Store(hash(protocolOf(point)))
	due := uint64(hash(point))
	if s.death != "" {
		due = due<<32 | uint64(hash(s.death))
	}
	tr.due.Store(due)
}

// awaitsRepairer reports whether a setup's death has come, and the point's has not.
func (tr *trap) awaitsRepairer() bool {
	due := tr.due.Load()
	return tr.repairs.Load() && due != 0 && due>>32 == 0
}

// obey makes this worker subject to the trap.
func (tr *trap) obey(seg *shm.Segment) {
	dying := &tr.dying[must(strconv.Atoi(os.Args[1]))]
	hook.OnPoint(func(point string) {
		due := tr.due.Load()
		if due == 0 {
			return
		}
		switch at := hash(point); {
		case at == uint32(due):
			// The mark comes first, so the test knows whom to wait for, and no worker dies twice.
			if !dying.Swap(true) {
				if tr.due.CompareAndSwap(due, due>>32) {
					die()
				}
				dying.Store(false)
			}
		case at == tr.stall.Load():
			time.Sleep(time.Millisecond)
		case hash(protocolOf(point)) == tr.protocol.Load() && rand.N(4) == 0:
			runtime.Gosched()
		}
	})
	// The library may have notified only the test's process, which is holding back.
	go func() {
		for range time.Tick(2 * time.Millisecond) {
			if tr.awaitsRepairer() {
				seg.Recover()
			}
		}
	}()
}

// holdBack keeps the test's own process from making the repair that a worker is to die in.
func (tr *trap) holdBack() (undo func()) {
	return hook.OnPoint(func(point string) {
		for (point == "watch.recover.looking" || point == "watch.recover.notified") && tr.awaitsRepairer() {
			time.Sleep(time.Millisecond)
		}
	})
}

// killAt begins and ends at rest, with a worker dead. Its last round is the survivors'.
func killAt(t *testing.T, s *soak.Supervisor, point string, setup setup) {
	tr := openTrap(s.Segment())
	defer tr.holdBack()()
	defer tr.due.Store(0)
	if setup.waiter {
		defer must(s.AwaitUnreached()).Cancel()
	}
	s.Uncontend(setup.alone)
	deadline := time.Now().Add(peertest.Patience)
	for !tr.spring(t, s, point, setup) {
		t.Log("a round did not reach the point")
		if time.Now().After(deadline) {
			t.Fatal("the point was never reached")
		}
		if !s.Buried(0) {
			check(t, s.Kill(0)) // some points come only once in a worker's life
		}
	}
	s.Uncontend(false)
	s.Resume()
	check(t, s.Rest())
}

// longestRound is when a round is given up. The poll of the test's own process cannot be
// held back, and now and then makes a repair first.
const longestRound = 3 * time.Second

// spring restarts the dead and runs one round, and reports whether a worker died at point.
func (tr *trap) spring(t *testing.T, s *soak.Supervisor, point string, setup setup) (reached bool) {
	var dead []int // not those that the trap takes meanwhile, whom the survivors must do without
	for w := range soak.Workers {
		if s.Buried(w) {
			dead = append(dead, w)
			tr.dying[w].Store(false)
		}
	}
	tr.arm(point, setup)
	for _, w := range dead {
		check(t, s.Restart(w))
	}
	s.Resume()
	end := time.Now().Add(longestRound)
	check(t, s.Until("the round to end", func() bool { return tr.due.Load() == 0 || time.Now().After(end) }))
	reached = tr.due.Swap(0) == 0
	check(t, s.Until("the victims to die", func() bool {
		for w := range soak.Workers {
			if tr.dying[w].Load() && !s.Buried(w) {
				return false
			}
		}
		return true
	}))
	s.Segment().Recover()
	check(t, s.Rest())
	return reached
}
