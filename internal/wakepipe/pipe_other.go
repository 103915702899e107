//go:build !linux

package wakepipe

import (
	"errors"
	"time"
)

func processTime() time.Duration { return 0 }

// A Pipe needs Linux.
type Pipe struct{ Address }

// New needs Linux.
func New() (*Pipe, error) { return nil, errors.ErrUnsupported }

// Sleep needs Linux.
func (*Pipe) Sleep(func() bool) error { return errors.ErrUnsupported }

// Interrupt needs Linux.
func (*Pipe) Interrupt() {}

// Close needs Linux.
func (*Pipe) Close() error { return nil }

// A Writer needs Linux.
type Writer struct{ Address }

// Reach needs Linux.
func Reach(Address) (*Writer, error) { return nil, errors.ErrUnsupported }

// Wake needs Linux.
func (*Writer) Wake() error { return errors.ErrUnsupported }

// Close needs Linux.
func (*Writer) Close() error { return nil }
