package wake

import (
	"fmt"
	"os"
)

const envBackend = "WAKEUP_BACKEND"

// Kind is a way of sending wakes.
type Kind uint8

const (
	// Default takes the kind from the environment variable WAKEUP_BACKEND:
	// "auto", "ring" (or "io_uring") or "futex". Unset or empty means Auto.
	Default Kind = iota
	// Auto uses the ring for large batches where it works, and futex(2) for the
	// rest. It never waits for another leader.
	Auto
	// Ring uses the ring for every batch; leaders take turns at it. [New] fails
	// where the ring does not work.
	Ring
	// Futex makes one futex(2) call per wake and never touches io_uring.
	Futex
)

// String returns "default", "auto", "io_uring" or "futex".
func (k Kind) String() string {
	switch k {
	case Default:
		return "default"
	case Auto:
		return "auto"
	case Ring:
		return "io_uring"
	case Futex:
		return "futex"
	}
	return fmt.Sprintf("Kind(%d)", uint8(k))
}

// Config sets up a [Backend]. The zero value is the usual choice.
type Config struct {
	// Kind chooses how wakes are sent. Any but Default ignores the environment.
	Kind Kind
}

// resolve returns Auto, Ring or Futex.
func (c Config) resolve() (Kind, error) {
	if c.Kind > Futex {
		return 0, fmt.Errorf("wake: unknown %v: want Default, Auto, Ring or Futex", c.Kind)
	}
	if c.Kind != Default {
		return c.Kind, nil
	}
	switch name := os.Getenv(envBackend); name {
	case "", "auto":
		return Auto, nil
	case "ring", "io_uring":
		return Ring, nil
	case "futex":
		return Futex, nil
	default:
		return 0, fmt.Errorf("wake: %s=%q: want auto, ring, io_uring or futex", envBackend, name)
	}
}
