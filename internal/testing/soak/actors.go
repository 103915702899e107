//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// An actor repeats one kind of operation.
type actor struct {
	*stage
	worker, index int
	own           *workerLedger
	slot          *sema.Slot
	patient       context.Context // can be cancelled, but never is
	selects       bool            // waits in parts
	count         uint64

	proc      *procarray.Proc
	snapshot  procarray.Snapshot
	committed procarray.ID

	client  *pipeline.Client
	retries bool // its own client does
}

type kind struct {
	name    string
	operate func(a *actor, ctx context.Context)
}

var kinds = [otherKinds]kind{
	{"semaphore", (*actor).holdPermit},
	{"weighted", (*actor).holdWeight},
	{"lock", (*actor).holdLock},
	{"group", (*actor).submit},
	{"gathering group", (*actor).gather},
	{"teller", (*actor).transact},
	{"queue", (*actor).awaitPosition},
	{"truncated queue", (*actor).truncate},
	{"watermark", (*actor).finishOutOfOrder},
	{"primary", (*actor).awaitStandbys},
	{"registry", (*actor).signalPeer},
	{"pipeline caller", (*actor).call},
	{"pipeline submitter", (*actor).submitAndReap},
	{"scarce slot", (*actor).awaitSlot},
}

func kindOf(index int) kind {
	if index < takersPerWorker {
		return kind{"slot", (*actor).takeToken}
	}
	return kinds[(index-takersPerWorker)/actorsPerKind]
}

// Of every four actors that are not takers, and of a few takers too, one
// sleeps as a thread, one selects and one gives up at random moments. So do
// half of the threads.
func newActor(ctx context.Context, st *stage, worker, index int) (a *actor, impatient bool) {
	a = &actor{stage: st, worker: worker, index: index, own: &st.ledger.workers[worker], patient: ctx}
	manner := 0
	if index >= takersPerWorker-16 {
		manner = index % 4
	}
	sleep := sema.Auto
	if manner == 1 {
		sleep = sema.Thread
	}
	a.slot, a.selects = must(st.set.Acquire(sleep)), manner == 2
	return a, manner == 3 || manner == 1 && (index/4+worker)%2 == 0
}

func (a *actor) run(operate func(*actor, context.Context), impatient bool, round uint64) {
	l, gate := a.ledger, a.gate.With(a.slot)
	for ; ; round += 2 {
		ok(gate.Wait(a.patient, func() bool { return l.round.Load() >= round || l.ended.Load() }))
		if l.ended.Load() {
			return
		}
		for first := true; first || l.round.Load() == round && a.repeats(); first = false {
			if !impatient {
				operate(a, a.patient)
				continue
			}
			ctx, cancel := context.WithTimeout(a.patient, rand.N(300*time.Microsecond))
			operate(a, ctx)
			cancel()
		}
		a.own.actors[a.index].round.Store(round)
		a.own.rested.Add(1)
	}
}

// repeats reports whether a does more than one operation in this round.
func (a *actor) repeats() bool {
	switch l := a.ledger; {
	case a.index < takersPerWorker:
		return true
	case l.lone.Load() && kindOf(a.index).name == "weighted":
		return a.worker == 0 && a.index%actorsPerKind == 0
	default:
		return !l.bulk.Load()
	}
}

var timeout = context.DeadlineExceeded

// linger makes a hold last long enough to be contended.
func linger() {
	if rand.N(2) == 0 {
		runtime.Gosched()
	}
}

func (a *actor) takeToken(ctx context.Context) {
	t := &a.own.takers[a.index]
	t.asked.Add(1)
	if !a.own.asks.Load() {
		a.own.asks.Store(true)
	}
	a.demand[posterOf(a.worker)].Broadcast()
	if a.selects {
		ticket := must(a.slot.Prepare())
		<-ticket.Ready()
		ticket.Cancel()
		require(a.slot.TryWait(), "a ready ticket has a token")
	} else if !ok(a.slot.Wait(ctx), timeout) {
		ok(a.slot.Wait(a.patient)) // the cancelled wait must have left the token
	}
	a.count++
	require(a.count <= t.attempted.Load(), "each token taken was posted")
}

func (a *actor) holdPermit(ctx context.Context) {
	if !ok(a.limiter.Wait(ctx), timeout) {
		return
	}
	require(a.own.holders.Add(1) <= a.ledger.permits.Load(), "no more holders than tokens")
	linger()
	a.own.holders.Add(-1)
	ok(a.limiter.Post())
}

var errChosen = errors.New("this batch was chosen to fail")

var errRefusedItem = errors.New("this item was chosen to fail")

func (it item) refused() bool { return it.Serial%7 == 0 }

func (st *stage) runBatch(items []item, errs []error) error {
	return st.runItems(&st.ledger.inBatch, items, errs)
}

func (st *stage) runCrowd(items []item) error {
	return st.runItems(&st.ledger.inCrowd, items, make([]error, len(items)))
}

func (st *stage) runItems(inBatch *atomic.Bool, items []item, errs []error) error {
	require(!inBatch.Swap(true), "batches never overlap")
	defer inBatch.Store(false)
	for i, it := range items {
		require(it.Answer == 0 && errs[i] == nil, "an item arrives as it was given")
		if items[i].Answer = ^it.Serial; it.refused() {
			errs[i] = errRefusedItem
		}
		record := &st.ledger.workers[it.Worker].actors[it.Actor]
		require(record.ran.Swap(it.Serial) < it.Serial, "each item runs once, in order")
		require(record.withdrawn.Load() != it.Serial, "a withdrawn item never runs")
	}
	linger()
	if rand.N(1000) == 0 {
		panic(errChosen)
	}
	return nil
}

func (a *actor) submit(ctx context.Context) {
	if rand.N(2) == 0 {
		a.submitTo(ctx, a.waitOut.With(a.slot), true, true)
	} else {
		a.submitTo(ctx, a.group.With(a.slot), false, true)
	}
}

func (a *actor) gather(ctx context.Context) {
	if a.selects {
		a.submitTo(ctx, a.crowd, false, false)
	} else {
		a.submitTo(ctx, a.crowd.With(a.slot), false, false)
	}
}

func (a *actor) submitTo(ctx context.Context, g *group.Group[item], waitsOut, failsItems bool) {
	record, calls := &a.own.actors[a.index], rand.N(2) == 0
	serial := a.ledger.serials.Add(1)
	it := item{Worker: uint32(a.worker), Actor: uint32(a.index), Serial: serial}
	var err error
	if calls {
		it, err = g.Call(ctx, it)
	} else {
		err = g.Submit(ctx, it)
	}
	require(it.Serial == serial, "a caller gets its own item back")
	switch {
	case errors.Is(err, group.ErrOutcomeUnknown):
		require(it.Answer == 0, "an unanswered item comes back as given")
		require(!waitsOut || errors.Is(err, group.ErrLeaderDied), "only a death cuts a wait for a batch short")
	case errors.Is(err, group.ErrNeverRan):
		ok(err, timeout)
		record.withdrawn.Store(serial)
		require(record.ran.Load() != serial, "a withdrawn item has not run")
	default:
		ok(err, group.ErrPanicked, errRefusedItem)
		require(errors.Is(err, group.ErrPanicked) || (err != nil) == (failsItems && it.refused()), "an item gets its own error")
		require(!calls || it.Answer == ^serial, "an item gets its own result")
		require(record.ran.Load() == serial, "an answered item has run")
	}
}

func (a *actor) transact(ctx context.Context) {
	if a.proc == nil {
		a.proc = must(a.array.With(a.slot).Join(a.patient))
	}
	if !ok(a.proc.Snapshot(ctx, &a.snapshot), timeout) {
		return
	}
	require(a.committed == 0 || a.snapshot.Visible(a.committed), "a snapshot sees the last commit")
	peer := &a.ledger.workers[rand.N(Workers)]
	if id := procarray.ID(peer.actors[a.index].running.Load()); a.snapshot.Visible(id) {
		require(!a.alive(peer), "a snapshot sees no running transaction")
	}
	a.audit()
	id, record := must(a.proc.ID(a.patient)), &a.own.actors[a.index]
	record.running.Store(uint64(id))
	a.transfer(ctx, id)
	record.running.Store(0)
	if !ok(a.proc.Commit(ctx), timeout) {
		ok(a.proc.Commit(a.patient))
	}
	a.committed = id
}

// nextPosition appends to the log, and tells the drivers.
func (st *stage) nextPosition() syncrep.Position {
	pos := st.ledger.logEnd.Add(1)
	for _, demand := range st.demand {
		demand.Broadcast()
	}
	return syncrep.Position(pos)
}

func (a *actor) awaitPosition(ctx context.Context) {
	pos, queue := a.nextPosition(), a.queue // on a borrowed slot, unless it selects
	var err error
	if a.selects {
		ticket := must(queue.With(a.slot).Enqueue(ctx, pos))
		<-ticket.Ready()
		require(queue.Position() >= pos, "a ticket is ready only at its position")
		err = ticket.Wait(ctx)
	} else {
		err = queue.Wait(ctx, pos)
	}
	require(!ok(err, timeout) || queue.Position() >= pos, "a wait ends only at its position")
}

func (a *actor) awaitStandbys(ctx context.Context) {
	pos := a.nextPosition()
	if !ok(a.primary.With(a.slot).Wait(ctx, syncrep.Level(rand.N(3)), pos), timeout) {
		return
	}
	holders := 0
	for w := range a.ledger.workers {
		for _, held := range [...]*atomic.Uint64{&a.ledger.workers[w].held, &a.ledger.workers[w].heldDead} {
			if held.Load() >= uint64(pos) {
				holders++
			}
		}
	}
	require(holders >= quorum, "a quorum holds each confirmed commit")
}

// signalPeer registers and then signals, so there is always a signal for each
// waiter, though seldom its own.
func (a *actor) signalPeer(ctx context.Context) {
	ticket := must(a.chatter.With(a.slot).Prepare())
	linger()
	a.chatter.Signal()
	if a.selects {
		<-ticket.Ready()
	}
	ok(ticket.Wait(ctx), timeout)
	runtime.Gosched()
}
