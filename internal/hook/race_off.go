//go:build !race

package hook

// Race reports whether the race detector is compiled in.
const Race = false

// RaceRelease comes before a write that publishes through mapped memory.
func RaceRelease() {}

// RaceAcquire comes after a read that observed such a write.
func RaceAcquire() {}
