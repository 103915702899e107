//go:build race

package hook

import (
	"runtime"
	"unsafe" // Sound: the detector only uses the address as a key.
)

// Race reports whether the race detector is compiled in.
const Race = true

var segments int64

// RaceRelease comes before a write that publishes through mapped memory.
func RaceRelease() { runtime.RaceReleaseMerge(unsafe.Pointer(&segments)) }

// RaceAcquire comes after a read that observed such a write.
func RaceAcquire() { runtime.RaceAcquire(unsafe.Pointer(&segments)) }
