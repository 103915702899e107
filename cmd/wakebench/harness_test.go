//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/doctor"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/testing/child"
)

var wakebenchRole = child.Register("wakebench", main)

const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	wakebench.RunIfChild(workloads...) // what wakebench itself starts has no role
	doctor.RunIfTrial()
	child.Main()
	os.Exit(m.Run())
}

// brief makes runs that end by count, so that they are short on a fast machine
// and not empty on a slow one.
const brief = " -t 200 --warmup 0 --runs 1 --watchdog 60"

// An invocation is one wakebench command, in a process group of its own.
type invocation struct {
	*child.Child
	t *testing.T
}

// start runs wakebench with space-separated args, under a wrapper if given one.
func start(t *testing.T, args string, wrapper ...string) *invocation {
	t.Helper()
	return &invocation{child.Start(t, wakebenchRole, child.Options{
		Args: strings.Fields(args), Wrapper: wrapper, Attr: &syscall.SysProcAttr{Setpgid: true}, Lifetime: patience,
	}), t}
}

// exits waits for the status, and for standard error to match each pattern.
func (in *invocation) exits(status int, patterns ...string) *invocation {
	in.t.Helper()
	in.Exits(status)
	matches(in.t, in.Stderr.String(), patterns...)
	return in
}

func (in *invocation) results() *result.File {
	in.t.Helper()
	file, err := result.Read(strings.NewReader(in.Stdout.String()))
	must(in.t, err)
	return file
}

// child waits for the child with the given name, other than one already seen.
func (in *invocation) child(name string, except int) (pid int) {
	in.t.Helper()
	in.Await(name, func() bool {
		pid = in.children()[name]
		return pid != 0 && pid != except
	})
	return pid
}

func (in *invocation) children() map[string]int { return childrenOf(in.PID()) }

func childrenOf(parent int) map[string]int {
	children := make(map[string]int)
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		status, _ := os.ReadFile(dir + "/status")
		if bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
			cmdline, _ := os.ReadFile(dir + "/cmdline")
			if argv := strings.Split(string(cmdline), "\x00"); len(argv) == 3 {
				children[argv[1]], _ = strconv.Atoi(filepath.Base(dir))
			}
		}
	}
	return children
}

// metricsURL waits for the address that --metrics-addr was given.
func (in *invocation) metricsURL() string {
	in.t.Helper()
	return in.Said(`http://\S+/metrics`)
}

// watchExit returns a function that fails the test unless the process has
// exited, or does so within the limit.
func watchExit(t *testing.T, pid int) func(limit time.Duration) {
	t.Helper()
	fd, err := unix.PidfdOpen(pid, 0)
	must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return func(limit time.Duration) {
		t.Helper()
		n, err := -1, error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
		}
		if n != 1 {
			t.Errorf("process %d is still there after %v (%v)", pid, limit, err)
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
		}
	}
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func isEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %v (%v)", entries, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
