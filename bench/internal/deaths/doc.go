// Package deaths kills the holder of a lock, and times the processes that were
// blocked behind it. It needs Linux.
//
// Every child, in Go or C, is given its part and the place of the lock as
// arguments, says "ready", and exits when its input ends. A holder is ready once
// it has the lock. For each line of input, a survivor says "entering", passes
// through the lock, and says when it was through, in nanoseconds of
// CLOCK_MONOTONIC.
package deaths
