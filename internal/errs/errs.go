// Package errs holds the errors that several public packages export, so that
// errors.Is gives the same answer whichever package the caller names. It also lists
// all the library's errors, which keep their identity through a segment.
package errs

import (
	"context"
	"errors"
	"fmt"
)

// Library lists the exported errors of the packages that this program has, and context's.
// It is complete once those are initialized.
var Library = []error{context.Canceled, context.DeadlineExceeded}

// Export adds a package variable to Library. Its message names it in a segment, so that
// must be no other's, and can change only with the versions in package kind.
func Export(err error) error {
	Library = append(Library, err)
	return err
}

// New is errors.New and Export.
func New(text string) error { return Export(errors.New(text)) }

var (
	// ErrOutcomeUnknown means that a leader may have taken a request or an item.
	ErrOutcomeUnknown = New("wakeup: outcome unknown")
	// ErrClosed means that the object, or one it stands on, was closed.
	ErrClosed = New("wakeup: closed")
	// ErrBroken means that shared state is damaged beyond repair.
	ErrBroken = New("wakeup: shared state is broken")
	// ErrMismatch means that two openers disagree about a region's shape.
	ErrMismatch = New("wakeup: region exists with another shape")

	// ErrNeverRan means that no leader has taken a request or an item, or ever will. It
	// speaks of the caller's own, so it is never part of a leader's answer.
	ErrNeverRan = errors.New("wakeup: never ran")
)

// Broken returns an ErrBroken that says what was found.
func Broken(finding string) error {
	return fmt.Errorf("%w: %s", ErrBroken, finding)
}

// OutcomeUnknown returns an ErrOutcomeUnknown that also matches cause.
func OutcomeUnknown(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }

// NeverRan returns an ErrNeverRan that also matches cause.
func NeverRan(cause error) error { return fmt.Errorf("%w: %w", ErrNeverRan, cause) }
