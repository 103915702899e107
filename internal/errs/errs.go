// Package errs holds the errors that several public packages export, so that
// errors.Is gives the same answer whichever package the caller names.
package errs

import (
	"errors"
	"fmt"
)

var (
	// ErrClosed means that the object, or one it stands on, was closed.
	ErrClosed = errors.New("wakeup: closed")
	// ErrBroken means that shared state is damaged beyond repair.
	ErrBroken = errors.New("wakeup: shared state is broken")
	// ErrMismatch means that two openers disagree about a region's shape.
	ErrMismatch = errors.New("wakeup: region exists with another shape")
)

// Broken returns an ErrBroken that says what was found.
func Broken(finding string) error {
	return fmt.Errorf("%w: %s", ErrBroken, finding)
}
