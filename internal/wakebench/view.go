//go:build linux

package wakebench

import (
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/shm"
)

// View returns the named region of seg as n values of type T, zeroed when the
// region is new. T must hold no pointers and n must be positive.
func View[T any](seg *shm.Segment, name string, n int) ([]T, error) {
	region, err := seg.Region(name, SizeOf[T](n))
	if err != nil {
		return nil, err
	}
	return overlay.Slice[T](region, n), nil
}

// SizeOf returns the bytes that [View] needs for n values of type T.
func SizeOf[T any](n int) int { return n * overlay.Size[T]() }
