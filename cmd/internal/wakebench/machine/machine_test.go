//go:build linux

package machine

import (
	"fmt"
	"io/fs"
	"math"
	"testing"
	"testing/fstest"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A core of a made-up machine. A node of -1 stands for a kernel without NUMA.
type core struct {
	socket, node int
	threads      []int
}

func sysfs(cores ...core) fstest.MapFS {
	files := fstest.MapFS{}
	for _, c := range cores {
		for _, id := range c.threads {
			add := func(name, text string) {
				files[fmt.Sprintf("cpu%d/%s", id, name)] = &fstest.MapFile{Data: []byte(text + "\n")}
			}
			add("topology/thread_siblings_list", formatList(c.threads))
			add("topology/physical_package_id", fmt.Sprint(c.socket))
			add("cpufreq/scaling_governor", []string{"performance", "powersave"}[c.socket])
			if c.node >= 0 {
				files[fmt.Sprintf("cpu%d/node%d", id, c.node)] = &fstest.MapFile{Mode: fs.ModeDir}
			}
		}
	}
	return files
}

func TestWholeCoresAndOneNodeComeFirst(t *testing.T) {
	eight := []int{0, 1, 2, 3, 4, 5, 6, 7}
	// The nodes take turns, and a core's threads are four apart.
	twoNodes := sysfs(core{0, 0, []int{0, 4}}, core{1, 1, []int{1, 5}}, core{0, 0, []int{2, 6}}, core{1, 1, []int{3, 7}})
	offline := sysfs(core{0, 0, []int{0}}, core{0, 0, []int{2, 130}}, core{0, 0, []int{10, 138}})
	offline["cpu128/online"] = &fstest.MapFile{Data: []byte("0\n")}
	for _, c := range []struct {
		name    string
		files   fs.FS
		allowed []int
		order   string
		shape   result.Topology
	}{
		{"adjacent siblings", sysfs(core{0, 0, []int{0, 1}}, core{0, 0, []int{2, 3}}), eight[:4], "0-3", result.Topology{Cores: 2, Sockets: 1, Nodes: 1}},
		{"two nodes", twoNodes, eight, "0,4,2,6,1,5,3,7", result.Topology{Cores: 4, Sockets: 2, Nodes: 2}},
		{"an affinity that favours the second node, and splits a core", twoNodes, []int{0, 1, 3, 7}, "3,7,1,0", result.Topology{Cores: 3, Sockets: 2, Nodes: 2}},
		{"two nodes in a socket", sysfs(core{0, 0, []int{0}}, core{0, 1, []int{1}}, core{0, 0, []int{2}}), eight[:3], "0,2,1", result.Topology{Cores: 3, Sockets: 1, Nodes: 2}},
		{"sockets without nodes", sysfs(core{0, -1, []int{0}}, core{1, -1, []int{1}}, core{0, -1, []int{2}}), eight[:3], "0,2,1", result.Topology{Cores: 3, Sockets: 2}},
		{"sparse, with a sibling offline", offline, []int{0, 2, 10, 130, 138}, "2,130,10,138,0", result.Topology{Cores: 3, Sockets: 1, Nodes: 1}},
		{"no topology", fstest.MapFS{}, []int{2, 3, 9, 10, 11}, "2-3,9-11", result.Topology{}},
	} {
		var env result.Env
		read(c.files, c.allowed).Describe(&env)
		if env.CPUOrder != c.order || env.Topology != c.shape || env.Affinity != formatList(c.allowed) {
			t.Errorf("%s: got %+v, want the order %s and %+v", c.name, env, c.order, c.shape)
		}
	}
	var env result.Env
	if read(twoNodes, eight).Describe(&env); env.Governor != "performance,powersave" || env.Affinity != "0-7" {
		t.Errorf("got %+v", env)
	}
}

func TestOnlyOthersWorkMakesAMachineBusy(t *testing.T) {
	for _, c := range []struct {
		name            string
		cpus            int
		elapsed         time.Duration
		idle, used, own float64
		others          float64
		busy            bool
	}{
		{"the benchmark alone", 2, 10 * time.Second, 0, 20, 20, 0, false},
		{"beside a busy loop", 2, 10 * time.Second, 0, 20, 10, 1, true},
		{"one loop among 64 processors", 64, 100 * time.Second, 6200, 200, 100, 1, false},
		{"ticks that overcount", 2, 10 * time.Second, 15, 12, 5, 0, false},
		{"too brief to tell", 2, 15 * time.Millisecond, 0, 0.03, 0.01, 0, false},
		{"a sandbox that counts nothing", 2, 10 * time.Second, 0, 0, 5, 0, false},
	} {
		m := Meter{processors: make(Processors, c.cpus)}
		got := m.until(reading{m.start.at.Add(c.elapsed), c.idle, c.used, c.own})
		if got.Busy != c.busy || math.Abs(got.OtherCPUs-c.others) > 0.02 {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
