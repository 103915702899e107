//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/wakebench/result"
)

// The test binary stands in for wakebench when beWakebench is set.
const beWakebench = "WAKEBENCH_TEST_MAIN"

const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(beWakebench) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// brief makes runs that end by count, so that they are short on a fast machine
// and not empty on a slow one.
const brief = " -t 200 --warmup 0 --runs 1 --watchdog 60"

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// An invocation is one wakebench command, in a process group of its own.
type invocation struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
}

// start runs wakebench with space-separated args, under a wrapper if given one.
func start(t *testing.T, args string, wrapper ...string) *invocation {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	argv := append(append(wrapper, self), strings.Fields(args)...)
	in := &invocation{t: t, cmd: exec.CommandContext(ctx, argv[0], argv[1:]...)}
	in.cmd.Env = append(os.Environ(), beWakebench+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	in.cmd.Stdout, in.cmd.Stderr = &in.stdout, &in.stderr
	in.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in.cmd.WaitDelay = patience
	must(t, in.cmd.Start())
	return in
}

// exits waits for the status, and for standard error to match each pattern.
func (in *invocation) exits(status int, patterns ...string) *invocation {
	in.t.Helper()
	_ = in.cmd.Wait() // the status is checked below
	if got := in.cmd.ProcessState.ExitCode(); got != status {
		in.t.Fatalf("%v: exit status %d, want %d\n%s", in.cmd.Args[1:], got, status, &in.stderr)
	}
	matches(in.t, in.stderr.String(), patterns...)
	return in
}

func (in *invocation) results() *result.File {
	in.t.Helper()
	file, err := result.Read(strings.NewReader(in.stdout.String()))
	must(in.t, err)
	return file
}

// child waits for the child with the given name, other than one already seen.
func (in *invocation) child(name string, except int) (pid int) {
	in.t.Helper()
	in.waitFor(name, func() bool {
		pid = in.children()[name]
		return pid != 0 && pid != except
	})
	return pid
}

func (in *invocation) children() map[string]int {
	children := make(map[string]int)
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		status, _ := os.ReadFile(dir + "/status")
		if bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", in.cmd.Process.Pid)) {
			cmdline, _ := os.ReadFile(dir + "/cmdline")
			if argv := strings.Split(string(cmdline), "\x00"); len(argv) == 3 {
				children[argv[1]], _ = strconv.Atoi(filepath.Base(dir))
			}
		}
	}
	return children
}

// metricsURL waits for the address that --metrics-addr was given.
func (in *invocation) metricsURL() (url string) {
	in.t.Helper()
	in.waitFor("the metrics URL", func() bool {
		url = regexp.MustCompile(`http://\S+/metrics`).FindString(in.stderr.String())
		return url != ""
	})
	return url
}

func (in *invocation) waitFor(what string, done func() bool) {
	in.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			in.t.Fatalf("never saw %s\n%s", what, &in.stderr)
		}
	}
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
