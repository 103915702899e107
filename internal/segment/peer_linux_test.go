package segment_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/shm"
)

func headerOf(t *testing.T, seg *shm.Segment) (header segment.HeaderInfo) {
	file := must(seg.File())
	defer file.Close()
	check(t, segment.Read(file, func(info *segment.Info) error {
		header = info.HeaderInfo
		return nil
	}))
	return header
}

func TestProcessOfAFrozenCgroupIsNotTakenForOneThatRuns(t *testing.T) {
	testenv.Guest(t)
	const root = "/sys/fs/cgroup"
	for _, c := range []struct{ under, fileSystem, options, control, freeze, thaw string }{
		{".", "cgroup2", "", "cgroup.freeze", "1", "0"},
		{"unified", "cgroup2", "", "cgroup.freeze", "1", "0"},
		{"freezer", "cgroup", "freezer", "freezer.state", "FROZEN", "THAWED"},
	} {
		t.Run(c.under, func(t *testing.T) {
			mount := func(fileSystem, at, options string) {
				check(t, os.MkdirAll(at, 0o755))
				check(t, unix.Mount("none", at, fileSystem, 0, options))
				t.Cleanup(func() { check(t, unix.Unmount(at, unix.MNT_DETACH)) })
			}
			mount("tmpfs", root, "")
			mount(c.fileSystem, filepath.Join(root, c.under), c.options)
			group := must(os.MkdirTemp(filepath.Join(root, c.under), "wakeup"))
			set := func(file, value string) { check(t, os.WriteFile(filepath.Join(group, file), []byte(value), 0)) }
			seg := peertest.Segment(t, 4096)
			child, process := startIdler(t, seg)
			set("cgroup.procs", fmt.Sprint(child.PID()))
			set(c.control, c.freeze)
			defer set(c.control, c.thaw)
			until(t, "it shows as frozen", func() bool { return inside(seg).Who(segment.Process(process)).State == segment.Frozen })
			if outside := headerOf(t, seg); inside(seg).Stopped() != 1 || outside.Stopped() != 1 {
				t.Errorf("%d are stopped, and from outside %+v", inside(seg).Stopped(), outside.Peers)
			}
			set(c.control, c.thaw)
			until(t, "it shows as alive", func() bool { return inside(seg).Stopped() == 0 })
		})
	}
}

func TestLatestDeathsAreNamedThoughTheirIndexIsReused(t *testing.T) {
	testenv.Slow(t)
	const kept = 64
	seg, began := peertest.Segment(t, 4096), time.Now()
	var killed []int
	for range kept + 2 {
		child, _ := startIdler(t, seg)
		child.Kill()
		seg.Recover()
		killed = slices.Insert(killed, 0, child.PID())
	}
	check(t, peertest.Attach(t, seg).Close()) // which is no death
	var named []int
	until(t, "the last is recorded", func() bool { return len(headerOf(t, seg).LastDeaths) == kept && headerOf(t, seg).Deaths == kept+2 })
	for _, d := range headerOf(t, seg).LastDeaths {
		if named = append(named, d.PID); d.Name == "" || d.Noticed.Before(began) || d.Noticed.Before(d.LastRan) || d.Noticed.After(time.Now()) {
			t.Errorf("%+v", d)
		}
	}
	if !slices.Equal(named, killed[:kept]) {
		t.Errorf("it names %v, and the killed were %v", named, killed)
	}
}
