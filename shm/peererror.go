package shm

import "syscall"

// A PeerError is what is left of an error that has passed through a segment: a
// code and bounded text. Every process gets this form, the sender's too, so
// that nothing depends on who happened to lead.
//
// To choose the code, return or wrap a *PeerError of your own; errors.Is then finds
// it by that code. It always finds this library's errors and context's, and those that
// a primitive lists, as in a pipeline's Config.Errors.
type PeerError struct {
	Code  int32         // from the PeerError in the original's chain, or 0
	Errno syscall.Errno // from the original's chain, or 0
	Text  string        // the original's message, cut to 118 bytes
}

// Error returns e.Text.
func (e *PeerError) Error() string { return e.Text }

// Is reports whether target is a *PeerError with the same code, other than 0.
func (e *PeerError) Is(target error) bool {
	other, ok := target.(*PeerError)
	return ok && e != nil && other != nil && e.Code != 0 && e.Code == other.Code
}

// Unwrap returns e.Errno, if there is one.
func (e *PeerError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}
