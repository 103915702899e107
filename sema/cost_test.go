//go:build linux

package sema_test

import (
	"context"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/sema"
)

// echo answers each token of there with one of back, until the test ends.
func echo(ctx context.Context, t testing.TB, there, back way) {
	stop := false
	done := start(func() error {
		for {
			if err := there.wait(ctx); err != nil || stop {
				return err
			}
			if err := back.post(); err != nil {
				return err
			}
		}
	})
	t.Cleanup(func() {
		stop = true
		check(t, there.post())
		check(t, receive(t, done))
	})
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector allocates")
	}
	cancellable, cancel := context.WithCancel(context.Background())
	defer cancel()
	eachOpener(t, func(t *testing.T, open func(testing.TB) way) {
		there, back := open(t), open(t)
		ctx := cancellable
		if there.inKernel {
			ctx = context.Background() // a thread may allocate to watch a context
		}
		echo(ctx, t, there, back)
		var batch sema.Batch
		var failed error
		// Opening the pipes takes about 100 allocations, once, and may come at any time.
		allocs := testing.AllocsPerRun(1000, func() {
			if err := there.postInto(&batch); err != nil {
				failed = err
			}
			batch.Flush()
			if err := back.wait(ctx); err != nil {
				failed = err
			}
		})
		check(t, failed)
		if allocs != 0 {
			t.Errorf("%v allocations per round trip", allocs)
		}
	})
}

func TestOneKernelWakePerProcessAndNoneUnlessItSleeps(t *testing.T) {
	const n = 200
	set, poster, _ := otherProcess.sets(t, n)
	kernelWakes := func() uint64 {
		k := observe.Read(set).Kernel
		return k.FutexWakes + k.RingWakes
	}
	var batch sema.Batch
	var slots []*sema.Slot
	for range n {
		slot := must(set.Acquire(sema.Goroutine))
		slots = append(slots, slot)
		check(t, batch.PostSlot(poster, slot.ID()))
	}
	batch.Flush()
	if wakes := kernelWakes(); wakes != 0 {
		t.Fatalf("%d kernel wakes with nobody asleep", wakes)
	}
	var waits []<-chan error
	for _, slot := range slots {
		check(t, slot.Wait(t.Context()))
		waits = append(waits, start(func() error { return slot.Wait(t.Context()) }))
	}
	awaitSleepers(t, set, n)
	for _, slot := range slots {
		check(t, batch.PostSlot(poster, slot.ID()))
	}
	batch.Flush()
	for _, done := range waits {
		check(t, receive(t, done))
	}
	if wakes := kernelWakes(); wakes > 1 {
		t.Fatalf("%d kernel wakes for one process", wakes)
	}
}

func BenchmarkUncontendedPostAndWait(b *testing.B) {
	ctx := context.Background()
	for _, p := range []place{ordinary, sameProcess} {
		b.Run("semaphore/"+p.String(), func(b *testing.B) {
			s, _, _ := p.semaphores(b)
			b.ReportAllocs()
			for b.Loop() {
				if s.Post() != nil || s.Wait(ctx) != nil {
					b.Fatal("a call failed")
				}
			}
		})
		b.Run("slot/"+p.String(), func(b *testing.B) {
			set, _, _ := p.sets(b, 1)
			slot := must(set.Acquire(sema.Auto))
			b.ReportAllocs()
			for b.Loop() {
				if set.Post(slot.ID()) != nil || slot.Wait(ctx) != nil {
					b.Fatal("a call failed")
				}
			}
		})
	}
}

// BenchmarkThreadSleep is for its allocations; the time is that of a timer,
// which makes each wait sleep. The fresh case includes making the context.
func BenchmarkThreadSleep(b *testing.B) {
	for _, name := range []string{"fresh_context", "reused_context"} {
		b.Run(name, func(b *testing.B) {
			set, _, _ := ordinary.sets(b, 1)
			slot := must(set.Acquire(sema.Thread))
			post := time.AfterFunc(time.Hour, func() { _ = set.Post(slot.ID()) }) // fails only once closed
			defer post.Stop()
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := b.Context(), func() {}
				if name == "fresh_context" {
					ctx, cancel = context.WithCancel(context.Background())
				}
				post.Reset(time.Millisecond)
				err := slot.Wait(ctx)
				cancel()
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
