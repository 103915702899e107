//go:build !linux

package wakepipe

import (
	"errors"
	"time"

	"github.com/wakeup/wakeup/internal/stall"
)

func processTime() time.Duration { return 0 }

// A Pipe needs Linux.
type Pipe struct{ Address }

// New needs Linux.
func New() (*Pipe, error) { return nil, errors.ErrUnsupported }

// Sleep needs Linux.
func (*Pipe) Sleep(func() bool, *stall.Limit) error { return errors.ErrUnsupported }

// Interrupt needs Linux.
func (*Pipe) Interrupt() {}

// Close needs Linux.
func (*Pipe) Close() error { return nil }

// A Writer needs Linux.
type Writer struct {
	Address
	Descriptor int
}

// Reach needs Linux.
func Reach(Address) (*Writer, error) { return nil, errors.ErrUnsupported }

// Write needs Linux.
func Write(int) error { return errors.ErrUnsupported }

// Acquire needs Linux.
func (*Writer) Acquire() bool { return false }

// Release needs Linux.
func (*Writer) Release() {}
