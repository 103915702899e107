//go:build linux && pausepoints

package hostile

// A holder of a lock or of permits has no slot, so its death makes no repair due by itself. Here
// one victim plays a part and dies at each of its steps in turn, while the survivors sleep.

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

const allPermits = 3

// A holding is one process's view of a lock, what it guards, and some permits.
type holding struct {
	seg *shm.Segment
	set *sema.Set
	*lock.RWMutex
	*sema.Weighted
	*record
}

type record struct {
	Torn    atomic.Bool
	Repairs atomic.Int32
}

func (h *holding) openLock(repairs bool) {
	h.record = must(shm.Value[record](h.seg, "record"))
	var cfg lock.Config
	if repairs {
		cfg.Repair = func() error {
			hook.At("lock.the user's Repair")
			h.Torn.Store(false)
			h.Repairs.Add(1)
			return nil
		}
	}
	h.RWMutex = must(lock.Open(h.set, "lock", cfg))
}

func (h *holding) openPermits() { h.Weighted = must(sema.OpenWeighted(h.set, "permits", allPermits)) }

func (h *holding) tear() {
	must(0, h.Lock(forever))
	h.Torn.Store(true)
}

func (h *holding) pass(take func(context.Context) error, release func()) <-chan error {
	return settest.Go(func() error {
		if err := take(forever); err != nil {
			return err
		}
		defer release()
		if h.record != nil && h.Torn.Load() {
			return errors.New("a caller got in before the repair")
		}
		return nil
	})
}

func (h *holding) write() <-chan error { return h.pass(h.Lock, h.Unlock) }
func (h *holding) read() <-chan error  { return h.pass(h.RLock, h.RUnlock) }
func (h *holding) use(n int64) <-chan error {
	return h.pass(func(ctx context.Context) error { return h.Acquire(ctx, n) }, func() { h.Release(n) })
}

// holderParts die once they have called arm.
var holderParts = map[string]func(h *holding, arm func()){
	"lock":   func(h *holding, arm func()) { h.openLock(false); cue(); arm(); h.tear() },
	"unlock": func(h *holding, arm func()) { h.openLock(false); must(0, h.Lock(forever)); cue(); arm(); h.Unlock() },
	"unlock again": func(h *holding, arm func()) { // a lock's first release always takes the slow path
		h.openLock(false)
		must(0, <-h.write())
		must(0, h.Lock(forever))
		cue()
		arm()
		h.Unlock()
	},
	"runlock": func(h *holding, arm func()) { h.openLock(false); must(0, h.RLock(forever)); cue(); arm(); h.RUnlock() },
	"close a writer": func(h *holding, arm func()) {
		h.openLock(true)
		h.tear()
		cue()
		arm()
		must(0, h.set.Close())
	},
	"inherit": func(h *holding, arm func()) { cue(); arm(); h.openLock(true) },
	"tear":    func(h *holding, _ func()) { h.openLock(true); h.tear(); cue() },
	"claim past a reader": func(h *holding, _ func()) {
		h.openLock(false)
		hook.OnPoint(func(point string) {
			switch point {
			case "lock.try.checked":
				cue()
			case "lock.try.claimed":
				die()
			}
		})
		h.TryLock()
	},

	"acquire": func(h *holding, arm func()) {
		h.openPermits()
		cue()
		arm()
		must(0, h.Acquire(forever, 2))
		h.Release(1)
		must(0, h.Acquire(forever, 1))
	},
	"release": func(h *holding, arm func()) {
		h.openPermits()
		must(0, h.Acquire(forever, allPermits))
		cue()
		arm()
		h.Release(allPermits)
	},
	"cancel": func(h *holding, arm func()) {
		h.openPermits()
		ctx, cancel := context.WithCancel(forever)
		go func() { cue(); arm(); cancel() }()
		_ = h.Acquire(ctx, allPermits) // it can only be cancelled
	},
	"close with permits": func(h *holding, arm func()) {
		h.openPermits()
		must(0, h.Acquire(forever, allPermits))
		cue()
		arm()
		must(0, h.set.Close())
	},
	"die granting": func(h *holding, _ func()) {
		h.openPermits()
		must(0, h.Acquire(forever, allPermits))
		h.use(2)
		cue()
		dieAt("permits.grant.charged")
		h.Release(allPermits)
	},
	"rebuild": func(h *holding, arm func()) { cue(); arm(); h.openPermits() },
}

var holderStep = regexp.MustCompile(`^(lock|permits|batch|set\.close|slot\.wake)\.`)

var actingHolder = peertest.Register("acting holder", func(seg *shm.Segment, args []string) error {
	var left atomic.Int64
	left.Store(int64(must(strconv.Atoi(args[1]))))
	holderParts[args[0]](&holding{seg: seg, set: must(settest.Open(seg))}, func() {
		hook.OnPoint(func(point string) {
			if holderStep.MatchString(point) && left.Add(-1) == 0 {
				fmt.Println(point)
				die()
			}
		})
	})
	fmt.Println("finished")
	die()
	return nil
})

// A holderDeath is a part, and the survivors around it.
type holderDeath struct {
	part    string
	reaches []string                                      // points that the soak is spared
	before  func(t *testing.T, h *holding)                // ahead of the victim
	waiters func(t *testing.T, h *holding) []<-chan error // once it is ready
	after   func(t *testing.T, h *holding)                // once it is dead
}

func (d holderDeath) atEachStep(t *testing.T) {
	const mostSteps = 500
	reached, ran := map[string]bool{}, 0
	for step := 1; !reached["finished"] && !t.Failed(); step++ {
		if step > mostSteps && ran < mostSteps {
			return // -run has picked some steps
		}
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			ran++
			h := new(holding)
			h.seg, h.set = settest.Segment(t)
			d.before(t, h)
			victim := peertest.Start(t, h.seg, actingHolder, d.part, fmt.Sprint(step))
			victim.Expect("ready")
			var waiters []<-chan error
			if d.waiters != nil {
				waiters = d.waiters(t, h)
			}
			victim.Send("")
			point := victim.Line()
			t.Log(point)
			reached[point] = true
			victim.Reap()
			h.seg.Recover()
			d.after(t, h)
			for _, waiter := range waiters {
				settest.Expect(t, waiter)
			}
			h.expectAllFree(t)
		})
	}
	for _, point := range d.reaches {
		if !reached[point] {
			t.Errorf("no victim died at %s", point)
		}
	}
}

func (h *holding) expectAllFree(t *testing.T) {
	if h.RWMutex != nil {
		settest.Expect(t, h.write())
	}
	if h.Weighted != nil && (!h.TryAcquire(allPermits) || h.TryAcquire(1)) {
		t.Errorf("there are not exactly %d permits", allPermits)
	}
}

// inTurn starts each caller once those before it sleep.
func inTurn(t *testing.T, h *holding, asleep int, callers ...func() <-chan error) (results []<-chan error) {
	settest.AwaitAsleep(t, h.set, asleep)
	for _, call := range callers {
		results = append(results, call())
		settest.AwaitAsleep(t, h.set, asleep+len(results))
	}
	return results
}

// playWhole has another victim play a part to its end.
func playWhole(t *testing.T, h *holding, part string, asleep int) {
	first := peertest.Start(t, h.seg, actingHolder, part, "0")
	first.Expect("ready")
	settest.AwaitAsleep(t, h.set, asleep)
	first.Send("")
	first.Reap()
}

func TestKillALocksHolderAtEachStep(t *testing.T) {
	mending := func(_ *testing.T, h *holding) { h.openLock(true) }
	writer := func(t *testing.T, h *holding) []<-chan error { return inTurn(t, h, 0, h.write) }
	both := func(t *testing.T, h *holding) []<-chan error { return inTurn(t, h, 0, h.write, h.read) }
	repairs := func(least, most int32) func(*testing.T, *holding) {
		return func(t *testing.T, h *holding) {
			if n := h.Repairs.Load(); n < least || n > most {
				t.Errorf("Repair ran %d times, not %d to %d", n, least, most)
			}
		}
	}
	for _, d := range []holderDeath{
		{part: "lock", before: mending, after: repairs(0, 1)},
		{part: "unlock", before: mending, waiters: both, after: repairs(0, 1)},
		{part: "unlock again", before: mending, waiters: both, after: repairs(0, 1)},
		{part: "runlock", before: mending, waiters: writer, after: repairs(0, 0)},
		{part: "close a writer", before: mending, waiters: both, after: repairs(1, 1), reaches: []string{"set.close.ended"}},
		{
			part: "inherit", waiters: both, reaches: []string{"lock.repairer.entered", "lock.repairer.done"},
			before: func(t *testing.T, h *holding) { h.openLock(false); playWhole(t, h, "tear", 0) },
			after: func(t *testing.T, h *holding) {
				(&holding{seg: h.seg, set: settest.Attach(t, h.seg)}).openLock(true)
				repairs(1, 2)(t, h) // twice only if the repairer died between its Repair and its release
			},
		},
	} {
		t.Run(d.part, d.atEachStep)
	}
}

func TestRepairWaitsForAReaderThatTheDeadWriterHadNotSeen(t *testing.T) {
	h := new(holding)
	h.seg, h.set = settest.Segment(t)
	h.openLock(true)
	victim := peertest.Start(t, h.seg, actingHolder, "claim past a reader", "0")
	victim.Expect("ready")
	settest.Check(t, h.RLock(forever))
	victim.Send("")
	victim.Reap()
	if h.seg.Recover(); h.Repairs.Load() != 0 {
		t.Fatal("Repair ran beside a reader")
	}
	writer := inTurn(t, h, 0, h.write)[0]
	h.RUnlock()
	settest.Expect(t, writer)
}

func TestKillAHolderOfPermitsAtEachStep(t *testing.T) {
	open, nothing := func(_ *testing.T, h *holding) { h.openPermits() }, func(*testing.T, *holding) {}
	two := func(t *testing.T, h *holding) []<-chan error {
		return inTurn(t, h, 0, func() <-chan error { return h.use(2) }, func() <-chan error { return h.use(1) })
	}
	var behind <-chan error
	for _, d := range []holderDeath{
		{
			part: "acquire", after: nothing,
			reaches: []string{"permits.credit.counted", "permits.credit.floored", "permits.retake.checked", "permits.retake.taken"},
			before:  func(t *testing.T, h *holding) { h.openPermits(); settest.Expect(t, h.use(allPermits)) },
		},
		{part: "release", before: open, waiters: two, after: nothing},
		{part: "close with permits", before: open, waiters: two, after: nothing, reaches: []string{"permits.rebuild.striking", "permits.strike.returned"}},
		{
			part:   "cancel",
			before: func(t *testing.T, h *holding) { h.openPermits(); settest.Check(t, h.Acquire(forever, 1)) },
			waiters: func(t *testing.T, h *holding) []<-chan error {
				behind = inTurn(t, h, 1, func() <-chan error { return h.use(1) })[0]
				return nil
			},
			after: func(t *testing.T, h *holding) { settest.Expect(t, behind); h.Release(1) },
		},
		{
			part: "rebuild", after: open, reaches: []string{"permits.rebuild.undone"},
			before: func(t *testing.T, h *holding) { playWhole(t, h, "die granting", 1) },
		},
	} {
		t.Run(d.part, d.atEachStep)
	}
}
