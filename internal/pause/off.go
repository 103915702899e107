//go:build !pausepoints

package pause

// Enabled reports whether pause points are compiled in.
const Enabled = false

// At marks a step of a protocol.
func At(string) {}
