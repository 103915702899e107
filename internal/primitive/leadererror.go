package primitive

import (
	"errors"

	"github.com/wakeup/wakeup/internal/errs"
)

// LeaderError returns a leader's error as its caller is to get it. That is err itself, unless the
// leader had an ErrNeverRan from a call of its own: the caller's request did run.
func LeaderError(err error) (answer error) {
	answer = err
	defer func() { _ = recover() }() // as in Encode
	if errors.Is(err, errs.ErrNeverRan) {
		answer = &ran{err}
	}
	return answer
}

// ran matches all that its error does but ErrNeverRan, so it cannot have an Unwrap.
type ran struct{ error }

func (e *ran) As(target any) bool { return errors.As(e.error, target) }

func (e *ran) Is(target error) bool {
	return target != errs.ErrNeverRan && errors.Is(e.error, target) // ErrFull wraps it, and still matches
}
