//go:build !linux

package block

import (
	"errors"
	"sync/atomic"
)

// Watch needs Linux.
func Watch(*atomic.Uint32, uint32, bool) error { return errors.ErrUnsupported }
