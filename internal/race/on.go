//go:build race

package race

import (
	"runtime"
	"unsafe" // Sound: the detector only uses the address as a key.
)

// Enabled reports whether the race detector is compiled in.
const Enabled = true

var segments int64

// Release comes before a write that publishes through mapped memory.
func Release() { runtime.RaceReleaseMerge(unsafe.Pointer(&segments)) }

// Acquire comes after a read that observed such a write.
func Acquire() { runtime.RaceAcquire(unsafe.Pointer(&segments)) }
