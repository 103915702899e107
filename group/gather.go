package group

// A process's first few callers each queue an entry, and sleep on a slot. The rest gather in a wait
// queue, and put their items in chunks. Their watcher speaks for them all: it sleeps until the oldest
// chunk has its result, and leads if nobody does. No cap applies, so a leader takes a process's chunks
// oldest first, and leaves none older behind.
// A handle does not gather if its Config has a cap, or asks for more for each item than a chunk can keep.
//
// An item joins the newest chunk only if no leader has looked at the arrivals since before that was
// queued. So the batch that takes it has every item that arrived before it, from any process.

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/waitq"
)

// fewCallers gain nothing from a watcher, which is one more hop.
const fewCallers = 8

// A gatherer is one process's crowd. Its lock guards it.
type gatherer[T any] struct {
	park.Queue
	core    *core[T]
	answers sync.Pool // of *T

	all    []*ownChunk[T]
	queued []*ownChunk[T] // oldest first
	spare  []*ownChunk[T] // each remembers a chunk that is probably free
	next   uint32         // where to look for another

	few    int32
	alone  atomic.Int32 // callers that have entries of their own
	active atomic.Bool  // the queue is not empty, or its last crowd is probably coming back
	peak   int          // its length, since it was last empty
}

// An ownChunk is what its owner knows of a chunk.
type ownChunk[T any] struct {
	*chunk
	number  uint32 // among all
	index   uint32
	status  status // as it was queued
	scans   uint32 // the state's, from before that
	used    int
	waiting uint32 // a bit for each of waiters
	waiters [chunkItems]*park.Waiter
	answers [chunkItems]*T // for those that are in Call
}

// gatherers lets only one of a session's handles gather, since the session can name one watcher.
var gatherers primitive.Common[gathererKey, park.Protocol]

type gathererKey struct {
	session park.Session
	state   *state
}

func (c *core[T]) startGathering() {
	if len(c.chunks) == 0 || c.cfg.MaxItems != 0 || c.cfg.WaitOut || c.cfg.RunEach != nil {
		return
	}
	if token := new(park.Protocol(c)); gatherers.Get(gathererKey{c.host.Session(), c.state}, token) == token {
		g := &gatherer[T]{core: c, few: fewCallers, next: uint32(c.host.Session()) * chunkItems}
		g.Start(c.host, g)
		c.gatherer, c.token = g, token
		c.host.OnClose(g.shut)
	}
}

// GatherFrom is for tests; see primitive.GatherFrom.
func (c *core[T]) GatherFrom(callers int32) { c.gatherer.few = callers }

// isCrowded keeps a caller from overtaking those that have gathered.
func (g *gatherer[T]) isCrowded() bool { return g.active.Load() || g.alone.Load() >= g.few }

// submit reports false if the caller must queue an entry of its own.
func (g *gatherer[T]) submit(ctx context.Context, h park.Handle, item, result *T) (submitted bool, _ error) {
	var answer *T // on the heap, where the watcher can reach it
	if result != nil {
		if answer, _ = g.answers.Get().(*T); answer == nil {
			answer = new(T)
		}
		defer g.answers.Put(answer)
		*answer = *item
	}
	w := g.NewWaiter(ctx, h)
	g.Lock()
	if submitted = g.Admit(w); submitted {
		if submitted = g.add(w, item, answer); submitted {
			g.Push(w)
			g.peak = max(g.peak, g.Len())
		} else {
			g.Dismiss(w)
		}
	}
	g.Unlock()
	if submitted {
		g.Wait(ctx, w)
		if g.core.host.SyncRace(); result != nil {
			*result = *answer
		}
	}
	return submitted, g.Recycle(w)
}

// chunkOf returns the chunk and the bit of a waiter that is not done.
func (g *gatherer[T]) chunkOf(w *park.Waiter) (*ownChunk[T], uint32) {
	return g.all[w.Value.Key/chunkItems], 1 << (w.Value.Key % chunkItems)
}

func (g *gatherer[T]) add(w *park.Waiter, item, answer *T) bool {
	c := g.core
	if n := len(g.queued); n != 0 {
		k := g.queued[n-1]
		if k.used < chunkItems && k.scans%2 == 0 && c.state.scans.Load() == k.scans && g.put(k, w, item, answer) {
			return true
		}
		k.used = chunkItems // even if this caller gets no other, nobody may overtake it
	}
	k := g.claim()
	if k == nil {
		return false
	}
	k.items.Store(0)
	k.mixed.Store(false)
	k.left.Store(0)
	k.wantsItem.Store(false)
	if k.used, k.waiting, k.scans = 0, 0, c.state.scans.Load(); !g.put(k, w, item, answer) { // only damage has sealed it
		g.release(k)
		return false
	}
	g.queued = append(g.queued, k)
	g.active.Store(true)
	k.status = c.enqueue(k.index, &k.entry)
	return true
}

// put reports false if the chunk is sealed. A leader reads only the places whose bits it has sealed in.
func (g *gatherer[T]) put(k *ownChunk[T], w *park.Waiter, item, answer *T) bool {
	c, bit := g.core, uint32(1)<<k.used
	*c.items.At(c.firstPlace(k.index) + uint32(k.used)) = *item
	if answer != nil && !k.wantsItem.Load() {
		k.wantsItem.Store(true)
	}
	c.host.SyncRace()
	hook.At("group.gather.written")
	if !k.items.CompareAndSwap(uint64(k.waiting), uint64(k.waiting|bit)) {
		return false
	}
	w.Value.Key = k.number*chunkItems + uint32(k.used)
	k.waiters[k.used], k.answers[k.used] = w, answer
	k.waiting |= bit
	k.used++
	return true
}

// claim looks at only a few chunks, since a caller can do without.
func (g *gatherer[T]) claim() (k *ownChunk[T]) {
	const tries = 16
	c := g.core
	if n := len(g.spare); n == 0 {
		k = &ownChunk[T]{number: uint32(len(g.all))}
		g.all = append(g.all, k)
	} else if k, g.spare = g.spare[n-1], g.spare[:n-1]; k.chunk != nil && c.claim(k.chunk) {
		return k
	}
	for range min(tries, len(c.chunks)) {
		g.next = (g.next + 1) % uint32(len(c.chunks))
		if k.chunk, k.index = &c.chunks[g.next], c.slots+g.next; c.claim(k.chunk) {
			return k
		}
	}
	k.chunk, g.spare = nil, append(g.spare, k)
	return nil
}

func (g *gatherer[T]) release(k *ownChunk[T]) {
	hook.At("group.gather.releasing")
	k.owner.Store(0)
	clear(k.waiters[:])
	clear(k.answers[:])
	g.spare = append(g.spare, k)
}

// retire gives up the chunks that have no callers left, which no leader needs back.
func (g *gatherer[T]) retire() {
	g.queued = slices.DeleteFunc(g.queued, func(k *ownChunk[T]) bool {
		if k.waiting == 0 {
			g.release(k)
		}
		return k.waiting == 0
	})
	if len(g.queued) == 0 {
		g.active.Store(g.peak >= int(g.few))
		g.peak = 0
	}
	g.InterruptWatcher() // which may be watching one of them
}

// Sleep implements waitq.Source.
func (g *gatherer[T]) Sleep(ctx context.Context, w *park.Waiter) error {
	returned := false
	defer func() {
		if !returned { // a user's function has panicked, or called runtime.Goexit
			g.Resign(w, primitive.ErrGoexit)
		}
	}()
	err := g.Watch(w, func(call park.Call) error { return g.watch(ctx, call, w) })
	returned = true
	return err
}

func (g *gatherer[T]) watch(ctx context.Context, call park.Call, w *park.Waiter) error {
	c := g.core
	c.watchers[c.host.Session().Index()].Store(call.Index() + 1)
	hook.At("group.gather.named")
	g.Lock()
	if w.Done() {
		g.Unlock()
		return nil
	}
	oldest, asQueued := g.queued[0].chunk, g.queued[0].status
	g.Unlock()
	err := call.AwaitUncounted(ctx, func() bool {
		st := oldest.load()
		return w.Done() || st != asQueued.into(taken) && (st != asQueued || c.state.leader.Load() == 0 || c.state.broken.Load())
	})
	if err != nil || oldest.load() != asQueued || ctx.Err() != nil {
		return err
	}
	// While the oldest is queued and nobody else leads, so is the watcher's own.
	return c.tryLead(ctx, call, &oldest.entry, asQueued, func(cause error) {
		g.Lock()
		defer g.Unlock()
		if g.collect(); !w.Done() {
			g.giveUp(w, cause)
		}
	})
}

// Collect implements waitq.Source. A result that has arrived outranks a cause.
func (g *gatherer[T]) Collect(w *park.Waiter, cause error) {
	if w.Done() { // and the segment may be gone
		return
	}
	if g.collect(); cause != nil && !w.Done() {
		g.giveUp(w, g.core.host.CountEnd(observe.ForService, cause))
	}
}

// collect ends the calls whose chunks have their results, oldest first.
func (g *gatherer[T]) collect() {
	c, ended, broken := g.core, false, false
	for _, k := range g.queued {
		st := k.load()
		if st == k.status && c.state.broken.Load() {
			broken = true
		}
		if st == k.status || st == k.status.into(taken) {
			break
		}
		if ended = true; st.serial() != k.status.serial() {
			st = idle
		}
		g.finish(k, st.phase())
	}
	if ended {
		g.retire()
	}
	if broken {
		g.giveUpAll(c.whyBroken())
	}
}

var errMixed = errs.OutcomeUnknown(errors.New("the leader's config has RunEach, and this one has Run"))

// finish ends the calls of a chunk that has its result.
func (g *gatherer[T]) finish(k *ownChunk[T], phase status) {
	c := g.core
	c.host.SyncRace()
	err, answered := c.result(phase, k.index, nil), phase.answered()
	if phase == succeeded && k.mixed.Load() {
		err, answered = errMixed, false
	}
	for first := c.firstPlace(k.index); k.waiting != 0; k.waiting &= k.waiting - 1 {
		i := uint32(bits.TrailingZeros32(k.waiting))
		waitq.AddressOf(k.waiters[(i+waitq.FetchDistance)%chunkItems]).Fetch(3)
		if k.answers[i] != nil && answered {
			*k.answers[i] = *c.items.At(first + i)
		}
		g.Finish(k.waiters[i], err)
	}
}

// giveUp ends one call. The last of a chunk withdraws that.
func (g *gatherer[T]) giveUp(w *park.Waiter, cause error) {
	k, bit := g.chunkOf(w)
	found := queued
	hook.At("group.gather.withdrawing")
	for items := k.items.Load(); !k.items.CompareAndSwap(items&^sealed, items&^sealed&^uint64(bit)); items = k.items.Load() {
		if items&sealed != 0 {
			found = taken
			k.left.Add(1)
			break
		}
	}
	if k.waiting &^= bit; k.waiting == 0 {
		g.core.host.Step(func() { g.core.withdraw(&k.entry) })
		g.retire()
	}
	g.Finish(w, g.core.result(found, 0, cause))
}

func (g *gatherer[T]) giveUpAll(cause error) {
	for g.Front() != nil {
		g.giveUp(g.Front(), cause)
	}
}

// shut runs as the set closes, and nobody gathers after it. The watcher may be leading, and so has
// until the last to end its own call.
func (g *gatherer[T]) shut(last bool) {
	g.Lock()
	defer g.Unlock()
	g.collect()
	for w := g.Front(); w != nil; {
		next := w.Next()
		if last || w != g.Watcher() {
			g.giveUp(w, ErrClosed)
		}
		w = next
	}
}
