//go:build linux

package wakebench

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/wake"
)

// A Mode pairs a way of sleeping with a way of waking.
type Mode struct {
	Name    string
	Sleep   sema.Sleep
	Backend wake.Kind
}

// AutoMode names what an embedder gets by default.
const AutoMode = result.Auto

// modes lists the baseline first.
var modes = []Mode{
	{result.PerWaiter, sema.Thread, wake.Futex},
	{result.Batched, sema.Thread, wake.Ring},
	{result.DoorbellFutex, sema.Goroutine, wake.Futex},
	{result.Doorbell, sema.Goroutine, wake.Ring},
	{result.Auto, sema.Auto, wake.Default},
	{result.AutoFutex, sema.Auto, wake.Futex},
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

// ErrNoRing is matched by the error for a mode that needs io_uring's futex
// wakes on a machine without them.
var ErrNoRing = errors.New("io_uring futex wakes are unavailable")

const backendVariable = "WAKEUP_BACKEND"

func needsRing(mode string) bool { return modeNamed(mode).Backend == wake.Ring }

// defaultModes returns all that can show something here, and a note if that is not all.
func defaultModes() (names []string, note string) {
	// The two auto modes run to show what the ring buys a default user.
	isAuto := func(mode string) bool { return modeNamed(mode).Sleep == sema.Auto }
	if err := ProbeRing(); err != nil {
		return slices.DeleteFunc(ModeNames(), func(mode string) bool { return needsRing(mode) || isAuto(mode) }),
			fmt.Sprintf("Modes batched and doorbell are left out, because %v: %v. "+
				"So these runs cannot say what batching buys, or what the ring buys a default user.", ErrNoRing, err)
	}
	if kind := os.Getenv(backendVariable); kind != "" && kind != wake.Auto.String() {
		return slices.DeleteFunc(ModeNames(), isAuto),
			fmt.Sprintf("Modes auto and auto-futex are left out, because %s is %q. "+
				"So these runs cannot say what the ring buys a default user.", backendVariable, kind)
	}
	return ModeNames(), ""
}

// checkModes finds out early whether the modes can have their backends.
func checkModes(names []string) error {
	if i := slices.IndexFunc(names, needsRing); i >= 0 {
		if err := ProbeRing(); err != nil {
			return fmt.Errorf("mode %s: %w: %w", names[i], ErrNoRing, err)
		}
	}
	if !slices.Contains(names, AutoMode) {
		return nil
	}
	backend, err := wake.New(wake.Config{})
	if err == nil {
		return backend.Close()
	}
	if kind := os.Getenv(backendVariable); kind == "ring" || kind == wake.Ring.String() {
		return fmt.Errorf("mode %s: %w: %w", AutoMode, ErrNoRing, err)
	}
	return fmt.Errorf("mode %s: %w", AutoMode, err)
}
