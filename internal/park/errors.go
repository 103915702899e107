package park

import "errors"

// The errors that package sema exports and documents.
var (
	ErrNoSlots        = errors.New("wakeup: no free slot")
	ErrStale          = errors.New("wakeup: the slot was released or its process died")
	ErrOverflow       = errors.New("wakeup: too many tokens")
	ErrBusy           = errors.New("wakeup: already in use")
	ErrFinished       = errors.New("wakeup: the ticket is already finished")
	ErrTooManyThreads = errors.New("wakeup: too many blocked threads")
	ErrForeignSlot    = errors.New("wakeup: the slot belongs to another set; With needs a slot of the set that the primitive was opened on")
)
