package group_test

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

type world = settest.World[*group.Group[int]]

func opener(cfg group.Config[int]) func(*sema.Set) (*group.Group[int], error) {
	return func(set *sema.Set) (*group.Group[int], error) { return group.Open(set, "group", cfg) }
}

func submit(ctx context.Context, g *group.Group[int], item int) <-chan error {
	return settest.Go(func() error { return g.Submit(ctx, item) })
}

// A script is a group whose every batch waits for the test to say how it ends.
type script struct {
	world
	t       *testing.T
	batches chan []int
	endings chan func() error
	running []int // for an ending to change
}

// scripted runs test on each kind of set, with cfg.Run supplied.
func scripted(t *testing.T, cfg group.Config[int], test func(*testing.T, *script)) {
	var s *script
	cfg.Run = func(items []int) error { return s.run(items) }
	settest.Each(t, opener(cfg), func(t *testing.T, w world) {
		s = newScript(t)
		s.world = w
		test(t, s)
	})
}

func newScript(t *testing.T) *script {
	return &script{t: t, batches: make(chan []int, 1), endings: make(chan func() error, 1)}
}

func (s *script) run(items []int) error {
	s.running = items
	select {
	case s.batches <- slices.Clone(items):
	case <-s.t.Context().Done():
	}
	select {
	case end := <-s.endings:
		return end()
	case <-s.t.Context().Done():
		return s.t.Context().Err()
	}
}

// expect returns once the next batch is running.
func (s *script) expect(items ...int) {
	s.t.Helper()
	if got := settest.Receive(s.t, s.batches); !slices.Equal(got, items) {
		s.t.Fatalf("the batch is %v, want %v", got, items)
	}
}

func (s *script) succeed() { s.endings <- func() error { return nil } }

// lead starts a batch of item 0 alone, behind which others can queue.
func (s *script) lead() <-chan error {
	s.t.Helper()
	result := submit(s.t.Context(), s.At(0), 0)
	s.expect(0)
	return result
}

// queue submits items 1 to n, each once the one before it sleeps.
func (s *script) queue(ctx context.Context, n int) (results []<-chan error) {
	s.t.Helper()
	for item := 1; item <= n; item++ {
		results = append(results, submit(ctx, s.At(item), item))
		settest.AwaitAsleep(s.t, s.Set(0), item)
	}
	return results
}

// expectWorking checks that nothing is left queued, and that a new item runs.
func (s *script) expectWorking() {
	s.t.Helper()
	result := s.lead()
	s.succeed()
	settest.Expect(s.t, result)
}

func expectAll(t *testing.T, results []<-chan error, want ...error) {
	t.Helper()
	for _, result := range results {
		settest.Expect(t, result, want...)
	}
}
