//go:build linux && pausepoints

package hostile

// The explorer runs the real code one step at a time. Each run is a synctest
// bubble with futex(2) simulated, so it knows when every goroutine is paused or
// asleep. If none is paused and a party has not finished, a wake was lost.

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/petermattis/goid"

	"github.com/wakeup/wakeup/internal/hook"
)

var budget = flag.Int("schedules", 2000, "schedules to search in order, per scenario; if that is not all, half as many more are drawn at random")

// A scenario is a few parties and what must hold between them.
type scenario struct {
	name   string
	points string // prefixes of the pause points at which parties may be switched
	build  func(w *world)
}

func explore(t *testing.T, scenarios []scenario) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that a schedule can be replayed
	limit := *budget
	if testing.Short() || hook.Race {
		limit /= 40
	}
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			// Most faults need few preemptions, so search those schedules first.
			runs := 0
			stopped := stops{}
			defer stopped.requireReached(t)
			for bound := 1; ; bound *= 2 {
				search := depthFirst{bound: bound}
				for more := true; more && runs < limit; more = search.advance() {
					runs++
					run(t, sc, stopped, search.choose)
				}
				if runs < limit && !search.cut {
					t.Logf("exhaustive, in %d schedules", runs)
					return
				}
				if runs >= limit {
					t.Logf("%d schedules in order, none with over %d preemptions, and %d at random", runs, bound, limit/2)
					break
				}
			}
			for seed := range uint64(limit / 2) {
				run(t, sc, stopped, atRandom(seed))
			}
		})
	}
}

// A chooser picks one of n paused goroutines. If running is true, the first is
// the one that took the last step.
type chooser func(n int, running bool) int

// depthFirst enumerates the schedules that have at most bound preemptions.
type depthFirst struct {
	bound       int
	cut         bool // the bound has excluded a schedule
	path        []choice
	depth       int
	preemptions int
}

type choice struct{ taken, of int }

func (d *depthFirst) choose(n int, running bool) int {
	if running && n > 1 && d.preemptions == d.bound {
		d.cut, n = true, 1
	}
	if d.depth == len(d.path) {
		d.path = append(d.path, choice{})
	}
	// A select with two ready cases can make a replay differ; stay in range.
	c := &d.path[d.depth]
	c.taken, c.of = min(c.taken, n-1), n
	d.depth++
	if running && c.taken > 0 {
		d.preemptions++
	}
	return c.taken
}

func (d *depthFirst) advance() bool {
	d.path = d.path[:d.depth]
	d.depth, d.preemptions = 0, 0
	for len(d.path) > 0 {
		last := &d.path[len(d.path)-1]
		if last.taken++; last.taken < last.of {
			return true
		}
		d.path = d.path[:len(d.path)-1]
	}
	return false
}

func atRandom(seed uint64) chooser {
	r := rand.New(rand.NewPCG(seed, 0))
	stay := r.Float64()
	return func(n int, running bool) int {
		if running && r.Float64() < stay {
			return 0
		}
		return r.IntN(n)
	}
}

// An actor is a party's goroutine, or one that the library started.
type actor struct {
	name   string
	point  string // where it is paused, or ""
	resume chan struct{}

	stopPoint string // where it blocks, as if sent SIGSTOP, until stopUntil is closed
	stopUntil <-chan struct{}
}

// stops has the points at which a scenario stops a party, and whether any schedule got there.
type stops map[string]bool

func (s stops) requireReached(t *testing.T) {
	for point, reached := range s {
		if !reached {
			t.Errorf("no party stopped at %s", point)
		}
	}
}

type scheduler struct {
	prefixes  []string
	exitPoint string // before the play, a goroutine that reaches it ends there
	playing   atomic.Bool
	elapse    atomic.Int64 // the time to let pass before the next step

	mu     sync.Mutex
	byID   map[int64]*actor
	actors []*actor
	trace  []string
	stops  stops
}

const maxSteps = 5000

func run(t *testing.T, sc scenario, stopped stops, choose chooser) {
	synctest.Test(t, func(t *testing.T) {
		s := &scheduler{prefixes: strings.Fields(sc.points), byID: map[int64]*actor{}, stops: stopped}
		w := newWorld(t, s)
		defer hook.Simulate(&w.futexes)()
		defer w.close()
		defer hook.OnPoint(s.at)()
		sc.build(w)
		synctest.Wait()
		s.play(choose)
		if stuck := w.unfinished(); len(stuck) != 0 {
			w.failf("%v never finished, and nothing can run", stuck)
		}
		for _, check := range w.checks {
			check()
		}
	})
}

func (s *scheduler) play(choose chooser) {
	s.playing.Store(true)
	defer s.playing.Store(false)
	var last *actor
	for {
		s.mu.Lock()
		paused := slices.DeleteFunc(slices.Clone(s.actors), func(a *actor) bool { return a.point == "" })
		if len(paused) == 0 {
			s.mu.Unlock()
			return
		}
		place := slices.Index(paused, last)
		if place > 0 {
			paused[0], paused[place] = last, paused[0]
		}
		last = paused[choose(len(paused), place >= 0)]
		s.trace = append(s.trace, last.name+" from "+last.point)
		last.point = ""
		endless := len(s.trace) > maxSteps
		s.mu.Unlock()
		if endless {
			s.fail("the parties never stop")
		}
		last.resume <- struct{}{}
		synctest.Wait()
		if d := s.elapse.Swap(0); d != 0 {
			time.Sleep(time.Duration(d))
			synctest.Wait()
		}
	}
}

func (s *scheduler) at(point string) {
	if !s.playing.Load() && point == s.exitPoint {
		runtime.Goexit()
	}
	s.stopIfAsked(point)
	if slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(point, prefix) }) {
		s.pause(point)
	}
}

// stopIfAsked works before the play too, and at any point.
func (s *scheduler) stopIfAsked(point string) {
	s.mu.Lock()
	var a *actor
	if _, asked := s.stops[point]; asked {
		a = s.byID[goid.Get()]
	}
	stop := a != nil && a.stopPoint == point
	if stop {
		s.stops[point] = true
	}
	s.mu.Unlock()
	if stop {
		<-a.stopUntil
	}
}

// enrol returns the calling goroutine's actor, and names it if it is new.
func (s *scheduler) enrol(name string) *actor {
	id := goid.Get()
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.byID[id]
	if a == nil {
		a = &actor{name: name, resume: make(chan struct{})}
		s.byID[id], s.actors = a, append(s.actors, a)
	}
	return a
}

// atStart is the one point that holds a party before the play begins.
const atStart = "its start"

// pause blocks the caller until it is chosen.
func (s *scheduler) pause(point string) {
	if !s.playing.Load() && point != atStart {
		return
	}
	a := s.enrol("a goroutine of the library")
	s.mu.Lock()
	a.point = point
	s.mu.Unlock()
	<-a.resume
}

// fail ends the process, because a bubble with a goroutine asleep for good cannot end.
func (s *scheduler) fail(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Printf("%s\nschedule:\n\t%s\n", why, strings.Join(s.trace[max(len(s.trace)-100, 0):], "\n\t"))
	os.Exit(1)
}
