package segment

import (
	"context"
	"time"
)

// An alarm paces the poll.
type alarm struct {
	sleep func(time.Duration) (rang bool)
	stop  func() // ends this sleep and every later one
}

// newAlarm takes the kernel's if it may, and if there is a descriptor to spare.
func newAlarm(mayBlock bool) alarm {
	if mayBlock {
		if a, err := newKernelAlarm(); err == nil {
			return a
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	return alarm{stop: stop, sleep: func(d time.Duration) bool {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(d):
			return true
		}
	}}
}
