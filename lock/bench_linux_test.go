package lock_test

import (
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
)

func BenchmarkUncontended(b *testing.B) {
	_, set := settest.Segment(b)
	m, ctx := open(b, set, nil), b.Context()
	b.Run("write", func(b *testing.B) {
		for b.Loop() && m.Lock(ctx) == nil {
			m.Unlock()
		}
	})
	b.Run("read", func(b *testing.B) {
		for b.Loop() && m.RLock(ctx) == nil {
			m.RUnlock()
		}
	})
}
