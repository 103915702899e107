//go:build linux

package segment_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	if os.Getenv(noEvents) != "" {
		segment.RefuseEvents()
	}
	peertest.Main()
	os.Exit(m.Run())
}

const noEvents = "WAKEUP_TEST_NO_EVENTS"

// withoutEvents runs body in a child where, as in its own children, inotify fails.
func withoutEvents(t *testing.T, body func()) {
	child.Isolate(t, func() {
		segment.RefuseEvents()
		check(t, os.Setenv(noEvents, "1"))
		body()
	})
}

func inside(s *shm.Segment) *segment.Segment { return (*segment.Segment)(s) }

var small = shm.Config{Size: 4096}

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	wantErr(t, err, nil)
}

// until waits for a state that nothing announces.
func until(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); !reached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("hang before %s", what)
		}
	}
}

var names atomic.Int32

// freshPath names a file in /dev/shm that is deleted when the test ends.
func freshPath(t *testing.T) string {
	path := filepath.Join("/dev/shm", fmt.Sprintf("wakeup-test-%d-%d", os.Getpid(), names.Add(1)))
	t.Cleanup(func() { os.Remove(path) })
	return path
}

func create(t *testing.T, name string, cfg shm.Config) *shm.Segment {
	t.Helper()
	seg, err := shm.Create(name, cfg)
	check(t, err)
	t.Cleanup(func() { seg.Close() })
	return seg
}

func detectorsOf(s *shm.Segment) (holders []shm.Process) {
	for _, p := range segment.Detectors(inside(s)) {
		holders = append(holders, shm.Process(p))
	}
	return holders
}
