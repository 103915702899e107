// Package testenv gives tests what they need from the machine: outside
// programs and the ring.
package testenv

import (
	"os"
	"os/exec"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
)

// Missing skips a test that lacks something, or fails it when
// WAKEUP_TEST_STRICT is set, as it is in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("WAKEUP_TEST_STRICT") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of an outside program, or ends the test as Missing
// does.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Slow skips a test that would keep plain go test from ending in about a minute.
// The pausepoints tag asks for every test, and so does WAKEUP_TEST_SLOW.
func Slow(t testing.TB) {
	t.Helper()
	if !hook.Points && os.Getenv("WAKEUP_TEST_SLOW") == "" {
		t.Skip("slow: use -tags pausepoints, or set WAKEUP_TEST_SLOW=1")
	}
}

// Guest skips a test unless it runs under scripts/qemu-test, as root of a machine
// that it may reconfigure or run out of memory.
func Guest(t testing.TB) {
	t.Helper()
	if os.Getenv("WAKEUP_TEST_GUEST") == "" {
		t.Skip("runs only in the guest of scripts/qemu-test")
	}
}
