//go:build pausepoints

package pause

import "sync/atomic"

// Enabled reports whether pause points are compiled in.
const Enabled = true

var hook atomic.Pointer[func(point string)]

// At marks a step of a protocol.
func At(point string) {
	if f := hook.Load(); f != nil {
		(*f)(point)
	}
}

// Hook makes every point call f, on the goroutine that reached it, until
// remove is called.
func Hook(f func(point string)) (remove func()) {
	hook.Store(&f)
	return func() { hook.Store(nil) }
}
