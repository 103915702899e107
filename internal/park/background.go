package park

import (
	"context"
	"slices"
	"sync"
)

// background keeps track of the repairs that run on goroutines of their own.
type background struct {
	ctx context.Context // ends as the set closes

	mu      sync.Mutex
	running []chan struct{} // one for each, closed as it ends
}

func (b *background) start(f func()) {
	done := make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = append(b.running, done)
	go func() {
		f()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.running = slices.DeleteFunc(b.running, func(c chan struct{}) bool { return c == done })
		close(done)
	}()
}

// AwaitRepairs implements segment.Object.
func (h *shared) AwaitRepairs() {
	h.background.mu.Lock()
	running := slices.Clone(h.background.running)
	h.background.mu.Unlock()
	for _, done := range running {
		<-done
	}
}

// continueInBackground is Host.Background.
func (h *shared) continueInBackground(f func(context.Context)) {
	if !h.beginRepair() {
		return
	}
	h.set.beginStep() // before the repair that has asked for this counts as done
	h.background.start(func() {
		defer h.repairs.running.Done()
		defer h.set.endStep()
		if f(h.background.ctx); (Host{h.set}).Closing() {
			h.requestRepair()
		}
	})
}
