package edges

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

func liveBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// collectUntil runs the collector, and so its cleanups, until done reports true.
func collectUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); !done(); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s; %d bytes are live", what, liveBytes())
		}
	}
}

// leavesLittle fails unless the heap returns to about where it was before f.
func leavesLittle(t *testing.T, f func()) {
	t.Helper()
	leavesUnder(t, 100<<10, f)
}

func leavesUnder(t *testing.T, limit int, f func()) {
	t.Helper()
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	before := liveBytes()
	f()
	collectUntil(t, fmt.Sprint("the heap return to ", before), func() bool { return liveBytes() < before+limit })
}

func TestDroppedPrimitiveIsCollected(t *testing.T) {
	eachSubject(t, func(t *testing.T, open func(*sema.Set) subject) {
		_, shared := settest.Segment(t)
		for _, set := range []*sema.Set{newSet(t, settest.Slots), shared} {
			leavesLittle(t, func() {
				for range 2000 {
					open(set)
				}
			})
		}
	})
	t.Run("semaphore", func(t *testing.T) {
		seg, _ := settest.Segment(t)
		leavesLittle(t, func() {
			for range 2000 {
				must(sema.OpenSemaphore(seg, "tokens"))
			}
		})
	})
}

func crowdSize() int {
	if testing.Short() || hook.Race {
		return 4000
	}
	return 100_000
}

// The last of the crowd stays, in the highest slot, and keeps only the tables' indexes.
func TestMemoryReturnsAfterACrowdOfTickets(t *testing.T) {
	testenv.Slow(t)
	eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
		s := open(primitive.Private())
		for range 2 {
			leavesLittle(t, func() {
				var last ticket
				leavesUnder(t, 100<<10+4*crowdSize(), func() {
					crowd := make([]ticket, crowdSize())
					for i := range crowd {
						crowd[i] = must(s.prepare(nil))
						crowd[i].Ready()
					}
					last, crowd = crowd[len(crowd)-1], crowd[:len(crowd)-1]
					for _, ticket := range crowd[len(crowd)/2:] {
						ticket.Cancel()
					}
					s.release()
					for _, ticket := range crowd[:len(crowd)/2] {
						wantError(t, ticket.Wait(t.Context()), nil)
					}
				})
				wantError(t, last.Wait(t.Context()), nil)
			})
		}
		runtime.KeepAlive(s)
	})
}

func TestMemoryReturnsAfterACrowdOfMembers(t *testing.T) {
	a := must(procarray.New(procarray.Config{}))
	leavesLittle(t, func() {
		crowd := make([]*procarray.Proc, crowdSize())
		for i := range crowd {
			crowd[i] = must(a.Join(t.Context()))
			must(crowd[i].ID(t.Context()))
		}
		wantError(t, crowd[len(crowd)-1].Commit(t.Context()), nil)
		wantError(t, crowd[0].Snapshot(t.Context(), new(procarray.Snapshot)), nil)
		for _, p := range crowd {
			wantError(t, p.Commit(t.Context()), nil)
			p.Leave()
		}
	})
	if got, want := must(a.OldestXmin(t.Context())), procarray.ID(crowdSize()+1); got != want {
		t.Errorf("the oldest is %d, want %d", got, want)
	}
}

// gather returns once n goroutines sleep in wait.
func gather(t *testing.T, source observe.Source, n int, wait func(i int) error) (results chan error) {
	results = make(chan error, n)
	for i := range n {
		go func() { results <- wait(i) }()
	}
	for deadline := time.Now().Add(peertest.Patience); observe.Read(source).Waits.Asleep < n; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the crowd never slept")
		}
	}
	return results
}

func TestMemoryReturnsAfterACrowdOfGoroutines(t *testing.T) {
	n := crowdSize() / 4
	// The runtime keeps a record for as many goroutines as there have ever been.
	var warm, started sync.WaitGroup
	started.Add(n + 500)
	for range n + 500 {
		warm.Go(func() { started.Done(); started.Wait() })
	}
	warm.Wait()
	expectAll := func(results chan error) {
		for range n {
			settest.Expect(t, results)
		}
	}

	var tokens sema.Semaphore
	leavesLittle(t, func() {
		results := gather(t, &tokens, n, func(int) error { return tokens.Wait(t.Context()) })
		wantError(t, tokens.PostN(n), nil)
		expectAll(results)
	})

	leading, proceed := make(chan struct{}), make(chan struct{})
	g := group.New(group.Config[[8]int]{MaxItems: n / 2, Run: func(items [][8]int) error {
		if items[0][0] < 0 {
			close(leading)
			<-proceed
		}
		return nil
	}})
	leavesLittle(t, func() {
		first := settest.Go(func() error { return g.Submit(t.Context(), [8]int{-1}) })
		settest.Receive(t, leading)
		results := gather(t, g, n, func(i int) error { return g.Submit(t.Context(), [8]int{i}) })
		close(proceed)
		settest.Expect(t, first)
		expectAll(results)
	})
	runtime.KeepAlive(&tokens)
	runtime.KeepAlive(g)
}

// Slots come and go under the callers' feet, and every item must still run as reported.
func TestTrimmingLosesNoItem(t *testing.T) {
	const callers = 300
	var ran [callers]atomic.Int64
	g := group.New(group.Config[*atomic.Int64]{Run: func(items []*atomic.Int64) error {
		runtime.GC()
		for _, count := range items {
			count.Add(1)
		}
		return nil
	}})
	for range 10 {
		settest.Together(t, callers, func(i int) error {
			impatient, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
			defer cancel()
			_ = g.Submit(impatient, new(atomic.Int64)) // it may run after its caller has gone
			return g.Submit(t.Context(), &ran[i])
		})
	}
	for i := range ran {
		if got := ran[i].Load(); got != 10 {
			t.Fatalf("caller %d had %d items run", i, got)
		}
	}
}

type key struct{}

// ownDone is a context that package context knows nothing of.
type ownDone struct {
	context.Context
	done chan struct{}
}

func (c ownDone) Done() <-chan struct{} { return c.done }

var contexts = map[string]func(parent context.Context) context.Context{
	"standard": func(parent context.Context) context.Context {
		ctx, cancel := context.WithCancel(parent)
		_ = cancel // never called, so only the collector can end the registration
		return ctx
	},
	"own Done": func(parent context.Context) context.Context { return ownDone{parent, make(chan struct{})} },
}

// sleepOften sleeps under ctx until its slot would rather register than select.
func sleepOften(ctx context.Context, t *testing.T, s subject) {
	for range 40 {
		done := settest.Go(func() error { return s.use(ctx, nil) })
		// Not synctest.Wait: a select on a channel from outside the bubble is not durable.
		for observe.Read(s.source).Waits.Asleep == 0 {
			runtime.Gosched()
		}
		s.release()
		wantError(t, <-done, nil)
	}
}

func TestContextAndPrimitiveDoNotKeepEachOtherAlive(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that every wait borrows the same slot
	for name, derive := range contexts {
		t.Run(name, func(t *testing.T) {
			eachTicketed(t, func(t *testing.T, open func(*sema.Set) subject) {
				var collected atomic.Int32
				count := func(struct{}) { collected.Add(1) }
				var kept subject
				lasting := derive(background)
				lasting.Done() // made here, not in the bubble
				synctest.Test(t, func(t *testing.T) {
					set := primitive.Private()
					runtime.AddCleanup(set, count, struct{}{})
					s := open(set)
					sleepOften(derive(context.WithValue(background, key{}, s)), t, s)

					set = primitive.Private()
					runtime.AddCleanup(set, count, struct{}{})
					sleepOften(lasting, t, open(set))

					value := new(subject)
					runtime.AddCleanup(value, count, struct{}{})
					kept = open(primitive.Private())
					sleepOften(derive(context.WithValue(background, key{}, value)), t, kept)
				})
				collectUntil(t, "two primitives and a context go", func() bool { return collected.Load() == 3 })
				runtime.KeepAlive(lasting)
				runtime.KeepAlive(kept)
			})
		})
	}
}

func TestContextMayOutliveTheBubbleThatWaitedUnderIt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, cancel := context.WithCancel(background)
	ctx.Done() // made here, not in the bubble
	var s subject
	synctest.Test(t, func(t *testing.T) {
		s = subjects["queue"](primitive.Private())
		sleepOften(ctx, t, s)
	})
	goroutines := runtime.NumGoroutine()
	cancel() // fatal, were the slot's channel used from here
	collectUntil(t, "the interrupt end", func() bool { return runtime.NumGoroutine() <= goroutines })
	runtime.KeepAlive(s)
}
