package edges

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

// BenchmarkPath is the library's own work on one call in a segment, with no flush. It keeps
// to the public API, so it can be copied to another commit, and its instructions counted.
func BenchmarkPath(b *testing.B) {
	paths := map[string]func(context.Context, *sema.Set) func() error{
		"lock": func(ctx context.Context, set *sema.Set) func() error {
			m := must(lock.Open(set, "path", lock.Config{}))
			return func() error { defer m.Unlock(); return m.Lock(ctx) }
		},
		"rlock": func(ctx context.Context, set *sema.Set) func() error {
			m := must(lock.Open(set, "path", lock.Config{}))
			return func() error { defer m.RUnlock(); return m.RLock(ctx) }
		},
		"group": func(ctx context.Context, set *sema.Set) func() error {
			g := must(group.Open(set, "path", group.Config[int]{Run: func([]int) error { runtime.Gosched(); return nil }}))
			return func() error { return g.Submit(ctx, 0) }
		},
		"pipeline": func(ctx context.Context, set *sema.Set) func() error {
			p := must(pipeline.Open(set, "path", pipeline.Config{MaxClients: 1}))
			go func() { _ = p.Serve(ctx, func(pipeline.Batch) error { runtime.Gosched(); return nil }) }()
			client := must(p.Connect(pipeline.ClientConfig{}))
			return func() error { _, err := client.Call(ctx, nil, nil); return err }
		},
	}
	for name, open := range paths {
		for _, callers := range []int{1, 256} {
			b.Run(fmt.Sprintf("%s/%d", name, callers), func(b *testing.B) {
				call := open(b.Context(), must(sema.OpenSet(peertest.Segment(b, 8<<20), "set", sema.SetConfig{Slots: 512})))
				var all sync.WaitGroup
				b.ResetTimer()
				for range callers {
					all.Go(func() {
						for range b.N / callers {
							if err := call(); err != nil {
								panic(err)
							}
						}
					})
				}
				all.Wait()
			})
		}
	}
}
