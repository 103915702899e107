package park

import "github.com/wakeup/wakeup/internal/errs"

// The errors that package sema exports and documents.
var (
	ErrNoSlots     = errs.New("wakeup: no free slot")
	ErrStale       = errs.New("wakeup: the slot was released or its process died")
	ErrOverflow    = errs.New("wakeup: too many tokens")
	ErrBusy        = errs.New("wakeup: already in use")
	ErrFinished    = errs.New("wakeup: the ticket is already finished")
	ErrForeignSlot = errs.New("wakeup: the slot belongs to another set; With needs a slot of the set that the primitive was opened on")
)
