//go:build pausepoints

package hook

import (
	"sync"
	"sync/atomic"
)

// Points reports whether pause points are compiled in.
const Points = true

var onPoint atomic.Pointer[func(point string)]

// At marks a step of a protocol.
func At(point string) {
	if f := onPoint.Load(); f != nil {
		(*f)(point)
	}
}

// OnPoint makes every point call f, on the goroutine that reached it, until
// remove is called.
func OnPoint(f func(point string)) (remove func()) {
	onPoint.Store(&f)
	return func() { onPoint.Store(nil) }
}

var kernel atomic.Pointer[Futexes]

// Kernel returns what stands in for futex(2), or nil.
func Kernel() Futexes {
	if k := kernel.Load(); k != nil {
		return *k
	}
	return nil
}

// Simulate sends every futex call to k until restore is called.
func Simulate(k Futexes) (restore func()) {
	kernel.Store(&k)
	return func() { kernel.Store(nil) }
}

// A Mutex may be held at a point. It blocks in a sync.Cond, which testing/synctest,
// unlike a sync.Mutex, counts as asleep.
type Mutex struct {
	mu    sync.Mutex
	freed sync.Cond
	held  bool
}

// Lock is as in sync.Mutex.
func (m *Mutex) Lock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.freed.L == nil {
		m.freed.L = &m.mu
	}
	for m.held {
		m.freed.Wait()
	}
	m.held = true
}

// Unlock is as in sync.Mutex.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = false
	m.freed.Signal()
}
