package metrics

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

func TestMain(m *testing.M) {
	peertest.Main()
	m.Run()
}

func newBackend(t *testing.T, kind wake.Kind) *wake.Backend {
	t.Helper()
	backend, err := wake.New(wake.Config{Kind: kind})
	must(t, err)
	t.Cleanup(func() { backend.Close() })
	return backend
}

func flush(t *testing.T, backend *wake.Backend, wakes int) {
	t.Helper()
	var batch wake.Batch
	for range wakes {
		batch.Add(new(atomic.Uint32), 1, futex.Private)
	}
	_, err := backend.Flush(&batch)
	must(t, err)
}

func denyRing() (restore func()) {
	return hook.SetRingFaults(hook.RingFaults{Setup: func(int) error { return syscall.EPERM }})
}

func TestBackendReportsItsFallback(t *testing.T) {
	defer denyRing()()
	for kind, fallbacks := range map[wake.Kind]float64{wake.Auto: 1, wake.Futex: 0} {
		backend := newBackend(t, kind)
		flush(t, backend, 10)
		export(t, Backend(backend)).shows(series{
			`backend_fallbacks_total{reason="denied"}`: fallbacks,
			`backend_processes{backend="futex"}`:       1,
			`backend_processes{backend="io_uring"}`:    0,
			`kernel_wakes_total{backend="futex"}`:      10,
			`wake_syscalls_total{backend="futex"}`:     10,
			`kernel_flushes_total`:                     1,
		})
	}
}

func TestBackendReportsShortSubmits(t *testing.T) {
	testenv.Ring(t)
	backend := newBackend(t, wake.Ring)
	defer hook.SetRingFaults(hook.RingFaults{Enter: func(queued int) (int, error) { return min(queued, 4), nil }})()
	flush(t, backend, 10)
	export(t, Backend(backend)).shows(series{
		`backend_processes{backend="io_uring"}`:   1,
		`kernel_wakes_total{backend="io_uring"}`:  10,
		`wake_syscalls_total{backend="io_uring"}`: 3,
		`short_submits_total`:                     2,
	})
}

const slots = 8

func openRegistry(seg *shm.Segment, backend *wake.Backend) (*sema.Set, *cond.Registry, error) {
	set, err := sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots, Backend: backend})
	if err != nil {
		return nil, nil, err
	}
	registry, err := cond.Open(set, "registry")
	return set, registry, err
}

// A waker is denied the ring, broadcasts once and then waits for ever.
var waker = peertest.Register("waker", func(seg *shm.Segment, _ []string) error {
	denyRing()
	backend, err := wake.New(wake.Config{Kind: wake.Auto})
	if err != nil {
		return err
	}
	_, registry, err := openRegistry(seg, backend)
	if err != nil {
		return err
	}
	registry.Broadcast()
	fmt.Println("broadcast")
	return registry.Wait(context.Background(), func() bool { return false })
})

func TestCountersCoverOtherProcessesAndOutliveThem(t *testing.T) {
	seg := peertest.Segment(t, sema.SetSize(slots)+cond.Size(slots))
	set, registry, err := openRegistry(seg, newBackend(t, wake.Futex))
	must(t, err)
	page := export(t, set)
	page.shows(series{"peers": 1, "peer_deaths_total": 0, "batch_size_sum": 0})

	// Each child takes over the counters of the one before.
	for life := 1.0; life <= 2; life++ {
		var sleepers sync.WaitGroup
		for range 3 {
			slot, err := set.Acquire(sema.Goroutine)
			must(t, err)
			ticket, err := registry.With(slot).Prepare()
			must(t, err)
			sleepers.Go(func() { succeeds(t, ticket.Wait(t.Context())) })
		}
		page.await("waiters", 3)
		before := page.series()
		child := peertest.Start(t, seg, waker)
		child.Expect("broadcast")
		sleepers.Wait()
		page.await("waiters", 1)
		page.shows(series{
			"peers":                              2,
			"batch_size_sum":                     before["batch_size_sum"] + 3,
			`backend_processes{backend="futex"}`: 2,
			`backend_fallbacks_total{reason="denied"}`: life,
		})

		alive := page.series()
		child.Kill()
		seg.Recover()
		page.shows(series{"peers": 1, "peer_deaths_total": life, "waiters": 0, `backend_processes{backend="futex"}`: 1})
		for name, value := range page.series() {
			gauge := name == "peers" || name == "waiters" || name == "slots_taken" || strings.Contains(name, "_processes{")
			if !gauge && value < alive[name] {
				t.Errorf("%s fell from %v to %v", name, alive[name], value)
			}
		}
	}
}

func TestFallbackEndsWithItsProcessThoughASuccessorChoosesFutex(t *testing.T) {
	const fallenBack = `backend_fallen_back_processes{reason="denied"}`
	seg := peertest.Segment(t, sema.SetSize(slots)+cond.Size(slots))
	set, _, err := openRegistry(seg, newBackend(t, wake.Futex))
	must(t, err)
	page := export(t, set)
	fallen := peertest.Start(t, seg, waker)
	fallen.Expect("broadcast")
	page.shows(series{fallenBack: 1})
	fallen.Kill()
	_, _, err = openRegistry(peertest.Attach(t, seg), newBackend(t, wake.Futex)) // in the same row
	must(t, err)
	page.shows(series{fallenBack: 0, `backend_fallbacks_total{reason="denied"}`: 1, `backend_processes{backend="futex"}`: 2})
}

func TestBatchThatPostsToTwoSetsCountsEachItsOwn(t *testing.T) {
	for name, style := range map[string]sema.Sleep{"threads": sema.Thread, "doorbells": sema.Goroutine} {
		t.Run(name, func(t *testing.T) {
			seg := peertest.Segment(t, 2*sema.SetSize(slots))
			theirs := peertest.Attach(t, seg)
			var batch sema.Batch
			var sleepers sync.WaitGroup
			var posts []func() error
			pages := map[int]page{}
			for _, n := range []int{2, 3} {
				cfg := sema.SetConfig{Slots: slots, Backend: newBackend(t, wake.Futex)}
				set, err := sema.OpenSet(seg, fmt.Sprint(n), cfg)
				must(t, err)
				other, err := sema.OpenSet(theirs, fmt.Sprint(n), cfg)
				must(t, err)
				pages[n] = export(t, set)
				for range n {
					slot, err := other.Acquire(style)
					must(t, err)
					sleepers.Go(func() { succeeds(t, slot.Wait(t.Context())) })
					posts = append(posts, func() error { return batch.PostSlot(set, slot.ID()) })
				}
				pages[n].await("waiters", float64(n))
			}
			for _, post := range posts {
				must(t, post())
			}
			batch.Flush()
			sleepers.Wait()
			for n, page := range pages {
				page.shows(series{"batch_size_sum": float64(n), "batch_size_count": 1})
				if style == sema.Thread {
					page.shows(series{`kernel_wakes_total{backend="futex"}`: float64(n), `wake_syscalls_total{backend="futex"}`: float64(n), "kernel_flushes_total": 1})
				} else if wakes := page.series()[`kernel_wakes_total{backend="futex"}`]; wakes > 1 { // none, if the dispatcher was awake
					t.Errorf("the set with %d sleepers has %v wakes of its one doorbell", n, wakes)
				}
			}
		})
	}
}

func TestSetReportsThatItsSegmentHasLostItsName(t *testing.T) {
	seg, err := shm.Create(filepath.Join(t.TempDir(), "segment"), shm.Config{Size: sema.SetSize(slots) + cond.Size(slots)})
	must(t, err)
	defer seg.Close()
	set, _, err := openRegistry(seg, nil)
	must(t, err)
	page := export(t, set)
	page.shows(series{"segment_name_lost": 0})
	must(t, seg.Remove())
	page.shows(series{"segment_name_lost": 1})
}

func TestScrapeRacesTheSegmentsClose(t *testing.T) {
	for range 20 {
		seg := peertest.Segment(t, sema.SetSize(slots)+cond.Size(slots))
		set, _, err := openRegistry(seg, nil)
		must(t, err)
		page := export(t, set)
		var closer sync.WaitGroup
		closer.Go(func() { succeeds(t, seg.Close()) })
		for all := page.series(); len(all) != 0; all = page.series() {
			if all["peers"] != 1 {
				t.Errorf("a scrape saw %v peers, want the open segment or nothing", all["peers"])
			}
		}
		closer.Wait()
	}
}

func TestScrapeDoesNotTouchASemaphoreThatWasUnmapped(t *testing.T) {
	mem, err := syscall.Mmap(-1, 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED|syscall.MAP_ANON)
	must(t, err)
	defer func() { must(t, syscall.Munmap(mem)) }()
	tokens, err := sema.SemaphoreAt(mem)
	must(t, err)
	page := export(t, tokens)
	must(t, syscall.Mprotect(mem, syscall.PROT_NONE)) // as if unmapped, but nothing else can take the address
	page.shows(series{"waiters": 0})
}
