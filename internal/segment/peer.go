package segment

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A State says whether a process can run.
type State string

// The states.
const (
	Alive   State = "alive"
	Stopped State = "stopped"
	Frozen  State = "frozen"
	Dead    State = "dead"
)

func (s State) isHalted() bool { return s == Stopped || s == Frozen }

// An Identity is how a process sees itself.
type Identity struct {
	PID       int
	Name      string
	Namespace uint64 // of its PID, or 0 if that is not known
}

// ownIdentity returns this process's Identity.
var ownIdentity = sync.OnceValue(func() Identity {
	self := Identity{PID: os.Getpid()}
	name, _ := os.ReadFile("/proc/self/comm") // without /proc there is only the PID
	self.Name = strings.TrimSuffix(string(name), "\n")
	link, _ := os.Readlink("/proc/self/ns/pid")
	_, _ = fmt.Sscanf(link, "pid:[%d]", &self.Namespace)
	return self
})

// A PeerInfo is an attachment, present or past. Its Identity is zero once that is forgotten.
type PeerInfo struct {
	Identity
	Process Process
	State   State
	Silence time.Duration // for at least how long it has not run, unless it is alive
}

// IsForeign reports whether the PID means another process here, or none.
func (id Identity) IsForeign() bool { return id.PID != 0 && id.Namespace != ownIdentity().Namespace }

// longSilence is more than a process that can run is likely to be kept waiting.
const longSilence = 2 * time.Second

// judge gives the state of a process that still has its lock. It asks the kernel if it
// can, and otherwise goes by how long the process's poll is overdue.
func judge(id Identity, overdue time.Duration, late bool) State {
	stopped := overdue > longSilence
	if !id.IsForeign() {
		if late && isFrozen(id.PID) {
			return Frozen
		}
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id.PID))
		// The state follows the name, which may hold any character.
		if _, state, ok := bytes.Cut(stat[max(bytes.LastIndexByte(stat, ')'), 0):], []byte(") ")); ok {
			stopped = bytes.HasPrefix(state, []byte("T")) || bytes.HasPrefix(state, []byte("t"))
		}
	}
	if stopped {
		return Stopped
	}
	return Alive
}

// isFrozen asks the process's cgroups, where systemd and container runtimes mount them. Its own state does not say.
func isFrozen(pid int) bool {
	has := func(line string, path ...string) bool {
		text, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", filepath.Join(path...))) // no file, no freezer
		return slices.Contains(strings.Split(string(text), "\n"), line)
	}
	groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch controllers, group, _ := strings.Cut(rest, ":"); {
		case controllers == "" && (has("frozen 1", group, "cgroup.events") || has("frozen 1", "unified", group, "cgroup.events")),
			controllers == "freezer" && has("FROZEN", "freezer", group, "freezer.state"):
			return true
		}
	}
	return false
}

// OnlyProcess is what a primitive in ordinary memory calls its process.
const OnlyProcess = Process(MaxProcesses)

// Alone describes the process of such a primitive, which is this one.
func Alone(p Process) PeerInfo { return PeerInfo{Identity: ownIdentity(), Process: p, State: Alive} }
