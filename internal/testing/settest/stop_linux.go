//go:build pausepoints

package settest

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
)

// StopAt stops the party that makes the nth arrival at point, counting from 1,
// until resume is called or the test ends. It replaces any earlier stop.
func StopAt(t testing.TB, point string, nth int32) (reached <-chan struct{}, resume func()) {
	stopped, resumed := make(chan struct{}), make(chan struct{})
	var arrivals atomic.Int32
	t.Cleanup(hook.OnPoint(func(at string) {
		if at == point && arrivals.Add(1) == nth {
			close(stopped)
			<-resumed
		}
	}))
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return stopped, resume
}

// Meanwhile runs other the first time that a call reaches point, as though the
// caller had been paused there.
func Meanwhile(t testing.TB, point string, other func()) {
	var reached atomic.Bool
	remove := hook.OnPoint(func(at string) {
		if at == point && reached.CompareAndSwap(false, true) {
			other()
		}
	})
	t.Cleanup(func() {
		if remove(); !reached.Load() {
			t.Errorf("nobody reached %s", point)
		}
	})
}
