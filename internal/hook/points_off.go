//go:build !pausepoints

package hook

import "sync"

// Points reports whether pause points are compiled in.
const Points = false

// At marks a step of a protocol.
func At(string) {}

// Kernel returns what stands in for futex(2): nothing.
func Kernel() Futexes { return nil }

// A Mutex may be held at a point.
type Mutex = sync.Mutex
