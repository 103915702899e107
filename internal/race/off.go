//go:build !race

package race

// Enabled reports whether the race detector is compiled in.
const Enabled = false

// Release comes before a write that publishes through mapped memory.
func Release() {}

// Acquire comes after a read that observed such a write.
func Acquire() {}
