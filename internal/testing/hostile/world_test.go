//go:build linux && pausepoints

package hostile

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

// A world is one run of a scenario.
type world struct {
	t         *testing.T
	scheduler *scheduler
	futexes   futexes
	segment   *shm.Segment
	checks    []func()
	closers   []func() error

	mu      sync.Mutex
	running []string
}

func newWorld(t *testing.T, s *scheduler) *world { return &world{t: t, scheduler: s} }

func (w *world) close() {
	for _, close := range slices.Backward(w.closers) {
		w.ok(close())
	}
}

// party adds a goroutine that must finish in every schedule.
func (w *world) party(name string, f func()) {
	w.partyUnderWay(name, func() {
		w.scheduler.pause(atStart)
		f()
	})
}

// partyUnderWay adds a party that runs until it sleeps before the play begins.
func (w *world) partyUnderWay(name string, f func()) {
	w.mu.Lock()
	w.running = append(w.running, name)
	w.mu.Unlock()
	go func() {
		w.scheduler.enrol(name)
		f()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.running = slices.DeleteFunc(w.running, func(n string) bool { return n == name })
	}()
	synctest.Wait()
}

// server adds a goroutine that runs until it sleeps before the play begins, and that
// need not finish. Its context ends only after the checks, so that hides no lost wake.
func (w *world) server(name string, serve func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.scheduler.enrol(name)
		w.ok(serve(ctx), context.Canceled)
	}()
	synctest.Wait()
	w.closers = append(w.closers, func() error { cancel(); <-done; return nil })
}

// timePasses adds a party that moves the clock on by d, at some moment.
func (w *world) timePasses(d time.Duration) {
	w.party("clock", func() { w.scheduler.elapse.Store(int64(d)) })
}

// yield is a pause point of the scenario's own.
func (w *world) yield() { w.scheduler.pause("the scenario") }

// stopAt makes the calling party stand still at point until a channel is
// closed. The others must get on without it.
func (w *world) stopAt(point string, until <-chan struct{}) {
	a := w.scheduler.enrol("")
	w.scheduler.mu.Lock()
	defer w.scheduler.mu.Unlock()
	a.stopPoint, a.stopUntil = point, until
	if _, asked := w.scheduler.stops[point]; !asked {
		w.scheduler.stops[point] = false
	}
}

// finally adds a check for when every party has finished.
func (w *world) finally(check func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checks = append(w.checks, check)
}

func (w *world) unfinished() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.running)
}

func (w *world) failf(format string, args ...any) {
	w.scheduler.fail(w.t.Name() + ": " + fmt.Sprintf(format, args...))
}

func (w *world) require(holds bool, what string) {
	if !holds {
		w.failf("not true: %s", what)
	}
}

// ok fails unless err is nil or one of those allowed, and reports whether it is nil.
func (w *world) ok(err error, allowed ...error) bool {
	if err != nil && !slices.ContainsFunc(allowed, func(target error) bool { return errors.Is(err, target) }) {
		w.failf("%v", err)
	}
	return err == nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// cancelled returns a context that a party of its own ends at some moment.
func (w *world) cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	w.party("canceller", cancel)
	return ctx
}

const slotCount = 130 // three words of a bitmap

var segmentSize = sema.SetSize(slotCount) + sema.WeightedSize(slotCount) + 4096

// process returns a new attachment to the world's segment.
func (w *world) process() (seg *shm.Segment) {
	if w.segment == nil {
		w.segment = peertest.Segment(w.t, segmentSize)
		seg = w.segment
	} else {
		seg = peertest.Attach(w.t, w.segment)
	}
	w.closers = append(w.closers, seg.Close)
	w.futexes.bases = append(w.futexes.bases, address(&must(seg.Region("base", 1))[0]))
	return seg
}

func (w *world) config() sema.SetConfig {
	return sema.SetConfig{Slots: slotCount, Backend: must(wake.New(wake.Config{Kind: wake.Futex}))}
}

func (w *world) sharedSet() *sema.Set { return must(sema.OpenSet(w.process(), "set", w.config())) }

func (w *world) localSet() *sema.Set {
	set := must(sema.NewSet(w.config()))
	w.closers = append(w.closers, set.Close)
	return set
}

func slot(set *sema.Set) *sema.Slot { return must(set.Acquire(sema.Goroutine)) }

// futexes simulates the kernel's side of futex(2).
type futexes struct {
	bases []uintptr // where each attachment has the segment's first region

	mu       sync.Mutex
	sleepers []sleeper
}

type sleeper struct {
	key  uintptr
	wake chan struct{}
}

func address[T any](p *T) uintptr { return reflect.ValueOf(p).Pointer() }

// key names a word the same through every attachment.
func (f *futexes) key(word *atomic.Uint32) uintptr {
	for _, base := range f.bases {
		if offset := address(word) - base; offset < uintptr(segmentSize) {
			return offset
		}
	}
	return address(word)
}

func (f *futexes) Wait(word *atomic.Uint32, expect uint32) {
	f.mu.Lock()
	if word.Load() != expect {
		f.mu.Unlock()
		return
	}
	s := sleeper{f.key(word), make(chan struct{})}
	f.sleepers = append(f.sleepers, s)
	f.mu.Unlock()
	<-s.wake
}

func (f *futexes) Wake(word *atomic.Uint32, n int) (woken int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := f.key(word)
	f.sleepers = slices.DeleteFunc(f.sleepers, func(s sleeper) bool {
		if s.key != key || woken == n {
			return false
		}
		woken++
		close(s.wake)
		return true
	})
	return woken
}
