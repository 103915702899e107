//go:build linux

package wakebench

import (
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/wake"
)

// A Mode pairs a way of sleeping with a way of waking.
type Mode struct {
	Name    string
	Sleep   sema.Sleep
	Backend wake.Kind
}

// AutoMode names what an embedder gets by default. It runs only on request.
const AutoMode = "auto"

// modes lists the baseline first.
var modes = []Mode{
	{"per-waiter", sema.Thread, wake.Futex},
	{"batched", sema.Thread, wake.Ring},
	{"doorbell-futex", sema.Goroutine, wake.Futex},
	{"doorbell", sema.Goroutine, wake.Ring},
	{AutoMode, sema.Auto, wake.Default},
}

// ModeNames returns the names of this library's modes.
func ModeNames() []string {
	names := make([]string, len(modes))
	for i, m := range modes {
		names[i] = m.Name
	}
	return names
}

// modeNamed takes a peer's mode for one that sleeps as goroutines and needs no
// ring.
func modeNamed(name string) Mode {
	for _, m := range modes {
		if m.Name == name {
			return m
		}
	}
	return Mode{name, sema.Goroutine, wake.Futex}
}

// BlocksThreads reports whether each client sleeps as a thread.
func (s Spec) BlocksThreads() bool { return modeNamed(s.Mode).Sleep == sema.Thread }

// ProbeRing returns why wakes cannot go through io_uring here, or nil if they
// can.
func ProbeRing() error {
	backend, err := wake.New(wake.Config{Kind: wake.Ring})
	if err != nil {
		return err
	}
	return backend.Close()
}
