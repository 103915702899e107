//go:build !linux

package hatch

import (
	"errors"
	"time"
)

func processTime() time.Duration { return 0 }

// A Hatch needs Linux.
type Hatch struct{ Address }

// New needs Linux.
func New() (*Hatch, error) { return nil, errors.ErrUnsupported }

// Sleep needs Linux.
func (*Hatch) Sleep(func() bool) error { return errors.ErrUnsupported }

// Interrupt needs Linux.
func (*Hatch) Interrupt() {}

// Close needs Linux.
func (*Hatch) Close() error { return nil }

// A Knocker needs Linux.
type Knocker struct{ Address }

// Reach needs Linux.
func Reach(Address) (*Knocker, error) { return nil, errors.ErrUnsupported }

// Knock needs Linux.
func (*Knocker) Knock() error { return errors.ErrUnsupported }

// Close needs Linux.
func (*Knocker) Close() error { return nil }
