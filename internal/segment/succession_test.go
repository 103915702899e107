//go:build linux && pausepoints

package segment_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func openWithSet(path string) (*shm.Segment, *sema.Set) {
	seg := must(shm.OpenOrCreate(path, shm.Config{Size: sema.SetSize(2) + lock.Size(2) + group.Size[int](2)}))
	return seg, must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 2}))
}

// guards has a way to open each primitive that can owe a Repair. use runs inside in its exclusive part.
var guards = map[string]func(set *sema.Set, inside, repair func() error) (use func(context.Context) error){
	"group": func(set *sema.Set, inside, repair func() error) func(context.Context) error {
		g := must(group.Open(set, "guard", group.Config[int]{Run: func([]int) error { return inside() }, Repair: repair}))
		return func(ctx context.Context) error { return g.Submit(ctx, 1) }
	},
	"lock": func(set *sema.Set, inside, repair func() error) func(context.Context) error {
		l := must(lock.Open(set, "guard", lock.Config{Repair: repair}))
		return func(ctx context.Context) error {
			if err := l.Lock(ctx); err != nil {
				return err
			}
			defer l.Unlock()
			return inside()
		}
	},
}

func succeed() error { return nil }

func stay() error {
	fmt.Println("there")
	time.Sleep(time.Hour)
	return nil
}

// guardUser stays inside the guard, in its Repair, or at a pause point.
var guardUser = child.Register("guard user", func() {
	path, guard, where := os.Args[1], os.Args[2], os.Args[3]
	hook.OnPoint(func(point string) {
		if point == where {
			_ = stay()
		}
	})
	_, set := openWithSet(path)
	repair := succeed
	if where == "Repair" {
		repair = stay
	}
	_ = guards[guard](set, stay, repair)(context.Background())
})

// killAndOutdate leaves the guard to be made anew by the next start.
func killAndOutdate(t *testing.T, path, guard, where string) {
	user := child.Start(t, guardUser, child.Options{Args: []string{path, guard, where}})
	user.Expect("there")
	user.Kill()
	seg := must(shm.Open(path))
	segment.SetVersion(inside(seg), "guard", 200)
	check(t, seg.Close())
}

func TestRepairThatIsOwedSurvivesASecondUpgrade(t *testing.T) {
	for guard, open := range guards {
		points := []string{"set.open.carved", "Repair"}
		if guard == "lock" {
			points = append(points, "lock.succeed.looked", "lock.succeed.orphaned")
		}
		for _, where := range points {
			t.Run(guard+"/"+where, func(t *testing.T) {
				path, repairs := freshPath(t), 0
				killAndOutdate(t, path, guard, "inside")
				killAndOutdate(t, path, guard, where)
				for range 2 { // the third upgrade finds nothing owed
					seg, set := openWithSet(path)
					check(t, open(set, succeed, func() error { repairs++; return nil })(t.Context()))
					segment.SetVersion(inside(seg), "guard", 200)
					if check(t, seg.Close()); repairs != 1 {
						t.Fatalf("it was used after %d repairs", repairs)
					}
				}
			})
		}
	}
}

func TestSlowOpenerDoesNotHangALockThatAnUpgradeLeftOwed(t *testing.T) {
	for _, elsewhere := range []bool{false, true} {
		t.Run(fmt.Sprint("repaired by one that has gone: ", elsewhere), func(t *testing.T) {
			path, repairs := freshPath(t), 0
			killAndOutdate(t, path, "lock", "inside")
			seg, set := openWithSet(path)
			defer seg.Close()
			settest.Meanwhile(t, "lock.succeed.looked", func() {
				quick := set
				if elsewhere {
					var other *shm.Segment
					other, quick = openWithSet(path)
					defer other.Close()
				}
				check(t, guards["lock"](quick, succeed, func() error { repairs++; return nil })(t.Context()))
			})
			use := guards["lock"](set, succeed, nil)
			if settest.Expect(t, settest.Go(func() error { return use(t.Context()) })); repairs != 1 {
				t.Errorf("%d repairs", repairs)
			}
		})
	}
}
