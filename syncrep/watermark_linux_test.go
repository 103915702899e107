package syncrep

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func openWatermark(seg *shm.Segment, cfg WatermarkConfig) *Watermark {
	return must(OpenWatermark(openSet(seg), regionName, cfg))
}

func (h home) watermark(t testing.TB) (a, b *Watermark) {
	if h == inMemory {
		w := NewWatermark()
		return w, w
	}
	seg := newSegment(t)
	return openWatermark(seg, WatermarkConfig{}), openWatermark(peertest.Attach(t, seg), WatermarkConfig{})
}

func eachWatermark(t *testing.T, test func(t *testing.T, a, b *Watermark)) {
	eachHome(t, func(t *testing.T, h home) {
		a, b := h.watermark(t)
		test(t, a, b)
	})
}

func begin(t failer, w *Watermark, positions ...Position) {
	t.Helper()
	for _, pos := range positions {
		wantError(t, w.Begin(background, pos))
	}
}

func done(t failer, w *Watermark, positions ...Position) {
	t.Helper()
	for _, pos := range positions {
		wantError(t, w.Done(pos))
	}
}

func TestWatermarkAgreesWithModel(t *testing.T) {
	eachHome(t, func(outer *testing.T, h home) {
		rapid.Check(outer, func(t *rapid.T) {
			var sides [2]*Watermark
			open := [2]map[Position]int{{}, {}}
			if sides[0] = NewWatermark(); h == inMemory {
				sides[1], open[1] = sides[0], open[0]
			} else {
				seg := newSegment(outer)
				peer := peertest.Attach(outer, seg)
				defer seg.Close()
				defer peer.Close()
				sides = [2]*Watermark{openWatermark(seg, WatermarkConfig{}), openWatermark(peer, WatermarkConfig{})}
			}
			var mark, highest Position
			waiting := map[Position]waiter{}
			draw := func(t *rapid.T) (int, Position) {
				return rapid.IntRange(0, 1).Draw(t, "side"), max(mark, 2) - 2 + Position(rapid.IntRange(0, 12).Draw(t, "offset"))
			}
			t.Repeat(map[string]func(*rapid.T){
				"begin": func(t *rapid.T) {
					if side, pos := draw(t); pos < mark {
						wantError(t, sides[side].Begin(background, pos), ErrBelowMark)
					} else {
						begin(t, sides[side], pos)
						open[side][pos]++
					}
				},
				"done": func(t *rapid.T) {
					side, pos := draw(t)
					if held := slices.Sorted(maps.Keys(open[side])); len(held) > 0 && rapid.IntRange(0, 7).Draw(t, "misuse") < 7 {
						pos = rapid.SampledFrom(held).Draw(t, "open")
					}
					if open[side][pos] == 0 {
						wantError(t, sides[side].Done(pos), ErrNotBegun)
						return
					}
					done(t, sides[side], pos)
					if open[side][pos]--; open[side][pos] == 0 {
						delete(open[side], pos)
					}
					highest = max(highest, pos)
				},
				"wait": func(t *rapid.T) {
					side, pos := draw(t)
					if _, already := waiting[pos]; !already {
						waiting[pos] = watch(sides[side].Enqueue(background, pos))
					}
				},
				"": func(t *rapid.T) {
					reach := highest
					for _, held := range open {
						for pos := range held {
							reach = min(reach, max(pos, 1)-1)
						}
					}
					mark = max(mark, reach)
					wantPosition(t, sides[0], mark)
					for pos, w := range waiting {
						if pos <= mark {
							wantError(t, w.Wait(cancelled))
							delete(waiting, pos)
						} else {
							w.wantWaiting(t)
						}
					}
				},
			})
		})
	})
}

func TestTallyAgreesWithAMapThroughGrowthAndCompaction(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var got tally
	want := map[Position]int{}
	for step := range 30_000 {
		pos, growing := Position(rng.IntN(700)), step/5000%2 == 0
		switch {
		case growing && rng.IntN(3) > 0:
			got.add(pos)
			want[pos]++
		case got.remove(pos) != (want[pos] > 0):
			t.Fatalf("step %d: wrong answer on removing %d, open %d times", step, pos, want[pos])
		case want[pos] > 1:
			want[pos]--
		default:
			delete(want, pos)
		}
		lowest, some := got.lowest()
		if got.live != len(want) || some && (want[lowest] == 0 || step%16 == 0 && lowest != slices.Min(slices.Collect(maps.Keys(want)))) {
			t.Fatalf("step %d: %d are open from %d, want %d", step, got.live, lowest, len(want))
		}
	}
}

func TestReaderAtTheMarkHoldsItThere(t *testing.T) {
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		for _, at := range []Position{0, 7, 1 << 60} {
			begin(t, a, at)
			done(t, a, at)
			begin(t, a, at, at)
			begin(t, b, at+5)
			done(t, b, at+5)
			done(t, a, at)
			wantPosition(t, b, at)
			done(t, a, at)
			wantPosition(t, b, at+5)
		}
		begin(t, a, ^Position(0))
		w := watch(b.Enqueue(background, ^Position(0)))
		w.wantWaiting(t)
		done(t, a, ^Position(0))
		w.wantReleased(t)
	})
}

func TestOneOldPositionCostsNoMemoryForThoseDoneSince(t *testing.T) {
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		const last = 20_000
		begin(t, a, 1)
		w := watch(b.Enqueue(background, last))
		for pos := Position(2); pos <= last; pos++ {
			begin(t, a, pos)
			done(t, a, pos)
		}
		if room := cap(a.view.Core.held.open.counts.Items); room > 128 {
			t.Errorf("one open position has room for %d", room)
		}
		w.wantWaiting(t)
		done(t, a, 1)
		w.wantReleased(t)
	})
}

func TestBurstOfOpenPositionsCostsNothingOnceItIsDone(t *testing.T) {
	const burst = 1 << 18
	w := NewWatermark()
	for pos := range Position(burst + 1) {
		begin(t, w, pos+1)
	}
	for pos := range Position(burst) {
		done(t, w, pos+1)
	}
	if room := cap(w.view.Core.held.open.counts.Items); room > burst/8 {
		t.Errorf("one open position has room for %d", room)
	}
}

func TestMarkNeverPassesUnfinishedWorkUnderLoad(t *testing.T) {
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		const callers, each = 32, 300
		var oracle sync.Mutex
		var next Position
		var finished [callers*each + 1]bool // plain, so that the race detector checks the ordering
		settest.Together(t, callers, func(party int) error {
			w := [...]*Watermark{a, b}[party%2]
			for range each {
				oracle.Lock()
				next++
				pos, err := next, w.Begin(background, next)
				oracle.Unlock()
				if pos%3 == 0 {
					runtime.Gosched()
				}
				finished[pos] = true
				if err := errors.Join(err, w.Done(pos), w.Wait(background, pos)); err != nil {
					return err
				}
				if slices.Contains(finished[max(pos, callers)-callers+1:pos], false) {
					return errors.New("a wait ended before earlier work")
				}
			}
			return nil
		})
	})
}

func TestWatermarkInSteadyStateAllocatesNothing(t *testing.T) {
	if hook.Race {
		t.Skip("the race detector empties pools")
	}
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		var pos Position
		if n := testing.AllocsPerRun(200, func() {
			pos++
			begin(t, b, pos-1) // at the mark, under the lock
			begin(t, a, pos)
			ticket := must(b.Enqueue(background, pos))
			done(t, a, pos)
			done(t, b, pos-1)
			wantError(t, ticket.Wait(background))
		}); n != 0 {
			t.Errorf("%v allocations for each position", n)
		}
	})
}

func TestWorkInOrderNeedsNeitherTheLockNorASlot(t *testing.T) {
	seg := newSegment(t)
	set := openSet(seg)
	w := must(OpenWatermark(set, regionName, WatermarkConfig{}))
	begin(t, w, 1)
	waiting := watch(w.Enqueue(background, 2))
	for {
		if _, err := set.Acquire(sema.Goroutine); err != nil {
			break
		}
	}
	wantError(t, openWatermark(peertest.Attach(t, seg), WatermarkConfig{}).Begin(cancelled, 3), sema.ErrNoSlots)
	unlock := holdLock(t, &w.view.Core.queues)
	done(t, w, 1)
	wantError(t, w.Begin(cancelled, 2))
	done(t, w, 2)
	unlock()
	waiting.wantReleased(t)
}

func TestBeginThatFailsOpensNothing(t *testing.T) {
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		begin(t, b, 5)
		done(t, b, 5)
		unlock := holdLock(t, &b.view.Core.queues)
		wantError(t, a.Begin(shortly(t), 5), context.DeadlineExceeded)
		unlock()
		wantError(t, a.Done(5), ErrNotBegun)
		begin(t, b, 6)
		done(t, b, 6)
		wantPosition(t, a, 6)
	})
}

func TestClosedWatermarkRefusesAllButWhatItReached(t *testing.T) {
	eachWatermark(t, func(t *testing.T, a, b *Watermark) {
		begin(t, a, 1, 2)
		done(t, a, 1)
		w := watch(a.Enqueue(background, 2))
		b.CloseWithError(numbered(1))
		w.wantReleased(t, ErrClosed, numbered(1))
		wantError(t, a.Done(2), ErrClosed, numbered(1))
		wantError(t, a.Begin(background, 3), ErrClosed, numbered(1))
		wantError(t, a.Wait(background, 1))
	})
}

func TestHandlesOfOneProcessShareItsPositions(t *testing.T) {
	set := openSet(newSegment(t))
	open := func() *Watermark { return must(OpenWatermark(set, regionName, WatermarkConfig{})) }
	begin(t, open(), 1)
	runtime.GC()
	begin(t, open(), 2)
	done(t, open(), 2)
	wantPosition(t, open(), 0)
	done(t, open(), 1)
	wantPosition(t, open(), 2)
	_, err := OpenWatermark(set, regionName, WatermarkConfig{DoneIfAbandoned: true})
	wantError(t, err, shm.ErrMismatch)
}

func TestClosingWithPositionsOpenAbandonsThem(t *testing.T) {
	for name, c := range map[string]struct {
		cfg       WatermarkConfig
		leaveOpen bool
		want      []error
		mark      Position
	}{
		"nothing open":   {mark: 3},
		"breaks":         {leaveOpen: true, want: []error{ErrBroken}, mark: 1},
		"counts as done": {cfg: WatermarkConfig{DoneIfAbandoned: true}, leaveOpen: true, mark: 3},
	} {
		for _, closing := range []string{"set", "segment"} {
			t.Run(name+"/"+closing, func(t *testing.T) {
				seg := newSegment(t)
				other := peertest.Attach(t, seg)
				set := openSet(other)
				stayer, leaver := openWatermark(seg, c.cfg), must(OpenWatermark(set, regionName, c.cfg))
				w := watch(stayer.Enqueue(background, 3))
				begin(t, leaver, 1, 2, 3)
				if done(t, leaver, 1); !c.leaveOpen {
					done(t, leaver, 2, 3)
				}
				if closing == "set" {
					wantError(t, set.Close())
				} else {
					wantError(t, other.Close())
					other = peertest.Attach(t, seg)
				}
				w.wantReleased(t, c.want...)
				wantPosition(t, stayer, c.mark)
				if c.want == nil {
					wantError(t, leaver.Done(2), ErrClosed)
				}

				successor := openWatermark(other, c.cfg)
				if wantError(t, successor.Begin(background, 4), c.want...); c.want == nil {
					wantError(t, successor.Done(2), ErrNotBegun)
					done(t, successor, 4)
					wantPosition(t, stayer, 4)
				}
			})
		}
	}
}
