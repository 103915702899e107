//go:build linux && pausepoints

package hostile

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/soak"
	"github.com/wakeup/wakeup/shm"
)

const pointVariable = "WAKEUP_DIE_AT"

func TestMain(m *testing.M) {
	soak.Register(func(seg *shm.Segment) {
		if seg == nil {
			dieAt(os.Getenv(pointVariable))
		} else {
			openTrap(seg).obey(seg)
		}
	})
	child.Main()
	os.Exit(m.Run())
}

// dieAt has this process killed when it reaches point. Elsewhere in the same
// protocol it dawdles, which brings the rare branches about.
func dieAt(point string) {
	if point == "" {
		return
	}
	protocol, _, _ := strings.Cut(point, ".")
	hook.OnPoint(func(at string) {
		if at == point {
			die()
		}
		if strings.HasPrefix(at, protocol) && rand.N(4) == 0 {
			runtime.Gosched()
		}
	})
}

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// allPoints reads the pause points from the source, so that none can be left out.
func allPoints(t *testing.T) (points []string) {
	const root = "../../.."
	if _, err := os.Stat(root + "/sema/sema.go"); err != nil {
		t.Skip("needs the source tree")
	}
	call := regexp.MustCompile(`hook\.At\("([^"]+)"\)`)
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range call.FindAllSubmatch(source, -1) {
			points = append(points, string(match[1]))
		}
		return err
	})
	if err != nil || len(points) == 0 {
		t.Fatalf("found %d pause points: %v", len(points), err)
	}
	slices.Sort(points)
	return slices.Compact(points)
}

// A worker of the soak dies at each point in turn, under load. The survivors
// must finish what they were doing, with every check of the soak in force.
func TestKillAtEveryPoint(t *testing.T) {
	points := allPoints(t)
	s := must(soak.Start())
	defer s.Abandon()
	check(t, s.Kill(0)) // so that the first point, like every other, sees a worker start
	for i, point := range points {
		if killedElsewhere.MatchString(point) || isOfAStart(point) || isRareInAPipeline(point) || isRareInASlotWait(point) ||
			slices.Contains(pointsOfADoubt, point) || testing.Short() && i%16 != 1 {
			continue
		}
		if !t.Run(point, func(t *testing.T) { killAt(t, s, point, setupFor(t, point, points)) }) {
			return
		}
	}
	check(t, s.Finish())
}

// The soak's workers close nothing under load, have no old segment, and too seldom starve
// a caller, repair a group, wait for a transaction, succeed a holder or die with a position open. See TestKillTheOnlyWaker,
// TestKillWhileClosingASet, TestKillWhileGrowingASegment, TestUpgradeSurvivesAKillAtEveryStep, TestRepairThatIsOwedSurvivesASecondUpgrade,
// TestKillAStarvedReader, TestKillAGroupsRepairer, TestKillALocksHolderAtEachStep,
// TestKillAHolderOfPermitsAtEachStep, TestKillAWaiterOrAnEnderAtEachStep, TestKillTheOnlyWaiver and TestKillAWatermarksRepairer.
var killedElsewhere = regexp.MustCompile(`^(procarray\.wait\.|queue\.close\.|primary\.apply\.waived|set\.close\.|segment\.(upgrade|grow)\.|set\.open\.|lock\.succeed\.|lock\.reserve\.|lock\.repairer\.|permits\.(rebuild|strike)\.|group\.repair\.next|watermark\.repair\.)`)

// isRareInAPipeline leaves a point to the direct tests only if they do have it.
func isRareInAPipeline(point string) bool {
	return regexp.MustCompile(`^pipeline\.(connect|close|sender|handover|room|finish|resign|lead|standby|idle|reply|retry|drain|pin|term)\.`).MatchString(point) && killedDirectly(point)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
