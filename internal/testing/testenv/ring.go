package testenv

import (
	"errors"
	"os"
	"testing"

	"github.com/wakeup/wakeup/uring"
)

// HasRing reports whether io_uring can wake futexes here. It fails the test if
// that contradicts WAKEUP_TEST_RING, which is "required", "absent" or unset.
func HasRing(t testing.TB) bool {
	t.Helper()
	return probeRing(t) == nil
}

// Ring skips a test where [HasRing] is false.
func Ring(t testing.TB) {
	t.Helper()
	if err := probeRing(t); err != nil {
		t.Skipf("needs futex wakes through io_uring: %v", err)
	}
}

// RingWrites skips a test where io_uring cannot write to a pipe. Every kernel for which
// WAKEUP_TEST_RING is set can, so there the test fails.
func RingWrites(t testing.TB) {
	t.Helper()
	r, err := uring.New(1)
	if err == nil {
		err = errors.Join(r.ProbePipes(), r.Close())
	}
	if err != nil && os.Getenv("WAKEUP_TEST_RING") != "" {
		t.Fatalf("WAKEUP_TEST_RING is set, but: %v", err)
	} else if err != nil {
		t.Skipf("needs writes through io_uring: %v", err)
	}
}

func probeRing(t testing.TB) error {
	t.Helper()
	err := uring.Probe()
	switch want := os.Getenv("WAKEUP_TEST_RING"); want {
	case "":
	case "required":
		if err != nil {
			t.Fatalf("WAKEUP_TEST_RING=required, but: %v", err)
		}
	case "absent":
		if err == nil {
			t.Fatal("WAKEUP_TEST_RING=absent, but the ring works")
		}
	default:
		t.Fatalf("WAKEUP_TEST_RING=%q: want required or absent", want)
	}
	return err
}
