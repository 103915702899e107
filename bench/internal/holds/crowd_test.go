//go:build linux

package holds

import (
	"context"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/bench/internal/glibc"
	"github.com/wakeup/wakeup/cmd/bench/internal/sysv"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

// A sieve keeps nobody out. Kind "none" is the same in C.
type sieve struct{}

func (sieve) take(context.Context, bool, int64) error { return nil }
func (sieve) give(bool, int64)                        {}

var goSieve = inWorker(register("sieve", func(*header) (guard, error) { return sieve{}, nil }))

func native(t *testing.T) Native {
	t.Helper()
	testenv.Program(t, "cc")
	program, err := glibc.BuildHolds(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return Native(program)
}

func brief(c Crowd) Crowd {
	c.Procs, c.Callers, c.Timed, c.Counted = 2, 4, 10*time.Millisecond, 30*time.Millisecond
	return c
}

func TestBrokenExclusionFailsTheRun(t *testing.T) {
	for language, subject := range map[string]Subject{"Go": goSieve, "C": native(t).Subject("none")} {
		for name, c := range map[string]Crowd{"writers": {}, "readers": {ReadPercent: 95}, "permits": {Permits: 2, MaxWeight: 2}} {
			t.Run(language+"/"+name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), child.Patience)
				defer cancel()
				var err error
				for err == nil { // on one core, callers overlap only by chance
					_, err = brief(c).Run(ctx, subject)
				}
				if !errors.Is(err, errViolated) {
					t.Errorf("got %v, want %v", err, errViolated)
				}
			})
		}
		if f, err := brief(Crowd{ReadPercent: 100}).Run(t.Context(), subject); err != nil || f.OpsPerSec <= 0 || f.CPUSecPerOp <= 0 {
			t.Errorf("%s, readers alone: %+v, %v", language, f, err)
		}
	}
}

func TestAFailedRunRemovesItsSemaphore(t *testing.T) {
	var id string
	subject := native(t).Subject(SystemV)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := brief(Crowd{Permits: 1, MaxWeight: 1}).Run(ctx, func(c Crowd) (site, error) {
		cancel()
		s, err := subject(c)
		id = s.program[2]
		return s, err
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancelled run", err)
	}
	n, _ := strconv.Atoi(id)
	if err := sysv.Semaphore(n).Add(1); !errors.Is(err, unix.EINVAL) {
		t.Errorf("posting to semaphore %s: %v, want it gone", id, err)
	}
}

func TestTheTailIsNeverUnderstated(t *testing.T) {
	for wait := time.Duration(1); wait < time.Minute; wait += wait/7 + 1 {
		records := make([]record, 2)
		for range 998 {
			records[0].noteWait(0)
		}
		records[0].noteWait(uint64(wait))
		records[1].noteWait(uint64(time.Hour))
		if ranked, longest := tail(records, 0.999); ranked < wait || ranked > wait+wait/8 || longest != time.Hour {
			t.Fatalf("waits of %v and an hour gave %v and %v", wait, ranked, longest)
		}
	}
}
