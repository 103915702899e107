//go:build !linux

package futex

import (
	"errors"
	"sync/atomic"
	"time"
)

func wait(*atomic.Uint32, uint32, Scope, time.Time, uint32) error { return errors.ErrUnsupported }

func wake(*atomic.Uint32, int, Scope, uint32) (int, error) { return 0, errors.ErrUnsupported }
