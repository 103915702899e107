//go:build linux

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/inspect"
)

// count has callers add to counters of their own until stop. Any error, and any sum but
// the next, fails the test. progress waits until each has had more answers.
func count(t *testing.T, servers ...*server) (progress, stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	answered := make([]atomic.Int64, 16)
	for i := range answered {
		callers.Go(func() {
			var c caller
			defer c.hangUp()
			for !stopped.Load() {
				status, body, err := c.call(servers[i%len(servers)].addr, http.MethodPost, fmt.Sprint("counter/", i), nil)
				if want := fmt.Sprint(answered[i].Add(1)); status != http.StatusOK || string(body) != want {
					t.Errorf("caller %d got %d %q, %v; want %s", i, status, body, err, want)
					return
				}
			}
		})
	}
	stop = func() { stopped.Store(true); callers.Wait() }
	return func() {
		for i := range answered {
			target := answered[i].Load() + 2
			eventually(t, "every caller has had answers", func() bool { return answered[i].Load() >= target })
		}
	}, stop
}

// install puts a new file at the server's path, as a package manager would.
func (s *server) install(contents []byte) (path string) {
	// A child that is forked while the file is open for writing would make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path = filepath.Join(s.t.TempDir(), "release")
	must(s.t, os.WriteFile(path, contents, 0o700))
	must(s.t, os.Remove(s.cmd.Path))
	must(s.t, os.Symlink(path, s.cmd.Path))
	return path
}

// restart sends SIGHUP for the nth time, and returns how the restart ended.
func (s *server) restart(n int) string {
	s.t.Helper()
	must(s.t, s.cmd.Process.Signal(syscall.SIGHUP))
	return s.await(`restart (\w+)`, n)
}

func TestRestartsUpgradeEveryChildAndFailNoRequest(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "2")
	binary, err := os.ReadFile(s.cmd.Path)
	must(t, err)
	progress, stop := count(t, s)
	defer stop()
	for n := 1; n <= 10; n++ {
		release := s.install(binary)
		progress()
		if outcome := s.restart(n); outcome != "complete" {
			t.Fatalf("restart %d was %s", n, outcome)
		}
		for _, child := range []string{"writer 0", "writer 1", "worker 0", "worker 1"} {
			s.await(child+" ended: exit status 0", n)
			if maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.pid(child, n+1))); !strings.Contains(string(maps), release) {
				t.Errorf("%s does not run %s: %v", child, release, err)
			}
		}
	}
	progress()
	t.Logf("10 restarts took %d changes of writer", strings.Count(s.said(), " leads\n")-1)
}

func TestBrokenUpgradeLeavesTheOldRelease(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "1")
	progress, stop := count(t, s)
	defer stop()
	for n, contents := range []string{"#!/bin/sh\necho usage\n", "not a program"} {
		s.install([]byte(contents))
		if outcome := s.restart(n + 1); outcome != "abandoned" {
			t.Fatalf("a restart into %q was %s", contents, outcome)
		}
	}
	// The third to lead can only be one that was started after the failure.
	for n := 1; n <= 2; n++ {
		must(t, syscall.Kill(s.leader(n), syscall.SIGKILL))
	}
	s.leader(3)
	progress()
}

// pause returns once the leading writer cannot run. resume undoes that.
func (s *server) pause(leader int) (resume func()) {
	must(s.t, syscall.Kill(leader, syscall.SIGSTOP))
	eventually(s.t.(*testing.T), "the writer has stopped", func() bool { return s.requests().Holders[0].State == inspect.Stopped })
	return func() { must(s.t, syscall.Kill(leader, syscall.SIGCONT)) }
}

func TestNewWriterIsPreferredToTheOldStandby(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "1")
	standbys := func() int {
		page := s.expect(http.StatusOK, "GET", "/metrics", "")
		return number(t, regexp.MustCompile(`_standbys{.*} (\d+)`).FindStringSubmatch(page)[1])
	}
	for n := 1; n <= 8; n++ {
		eventually(t, "the other writer stands by", func() bool { return standbys() == 1 })
		old, oldStandby := s.leader(n), s.pid("writer 1", n)
		resume := s.pause(old) // or it might leave before its successor has joined the race
		must(t, s.cmd.Process.Signal(syscall.SIGHUP))
		s.pid("writer 0", n+1)
		eventually(t, "two stand by", func() bool { return standbys() == 2 })
		resume()
		if s.await(`restart (\w+)`, n); s.leader(n+1) == oldStandby {
			t.Fatalf("in restart %d, the old standby took over", n)
		}
	}
}

func TestStopDrainsWhatAKilledWorkerLeftBeforeAnyWriterEnds(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "1")
	resume := s.pause(s.leader(1))
	defer s.send("PUT", "/kv/a", "").Close()
	eventually(t, "the request waits", func() bool { return s.requests().Waiters == 1 })
	must(t, syscall.Kill(s.pid("worker 0", 1), syscall.SIGKILL))
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the pipeline drains", func() bool { return s.requests().Draining })
	if ended := s.last(`(writer .) ended`); ended != "" {
		t.Error(ended, "ended before the drain had")
	}
	resume()
	s.exits(0).await(`writer . ended: exit status 0\n`, 2)
}
