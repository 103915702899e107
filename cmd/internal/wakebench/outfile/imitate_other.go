//go:build !linux

package outfile

import "os"

// imitate cannot tell here what a new file would lack.
func imitate(_, _ *os.File) bool { return false }
