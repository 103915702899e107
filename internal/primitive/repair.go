package primitive

// This file runs a user's Repair or Resolve function.

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrGoexit is the failure of a user's function that neither returned nor panicked.
var ErrGoexit = errors.New("it called runtime.Goexit")

// RunRepair gives repair a goroutine, so that however it ends, the caller, which may be the
// segment's own, lives on. A nil repair fails.
func RunRepair(repair func() error) error {
	if repair == nil {
		return errors.New("the config has none")
	}
	result := make(chan error)
	go func() {
		err := ErrGoexit
		defer func() {
			if value := recover(); value != nil {
				err = PanicError(value)
			}
			result <- err
		}()
		err = repair()
	}()
	return <-result
}

// PanicError is called with what recover returned, while the panicking stack is still there.
func PanicError(value any) error {
	if err, ok := value.(error); ok {
		return fmt.Errorf("panic: %w\n\n%s", err, debug.Stack())
	}
	return fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
}
