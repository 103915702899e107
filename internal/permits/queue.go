package permits

// An entry's status is the truth about its wait. The lock's holder moves it from waiting to
// granted, after unlinking it. The waiter moves it from waiting to withdrawn without the lock,
// so a context ends a wait even if the holder is stopped; the next holder unlinks it.

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
)

// A status is one of these. waiting has the generation of its slot in the high half.
const (
	idle = iota
	granted
	withdrawn // and perhaps still linked
	waiting
)

func isWaiting(status uint64) bool { return uint32(status) == waiting }

// A link is a slot's index plus one. Zero is none.
type link uint32

type entry struct {
	status atomic.Uint64

	// Guarded by the lock.
	weight, arrival uint64
	holder          park.Session
	prev, next      link
	linked          uint32 // 0 or 1; damage must not make a bool that is neither
}

// A grantInProgress lets a repair take back permits that were put in a waiter's account,
// if their granter died before it could tell the waiter.
type grantInProgress struct {
	before uint64 // the account's granted
	to     link   // written last, and cleared when the grant is made or undone
}

func (p *Pool) join(ctx context.Context, call park.Call, n uint64) (pending park.Pending, err error) {
	if err := p.lock.Lock(ctx, call, 0); err != nil {
		return pending, err
	}
	if p.take(n) {
		p.lock.UnlockAndWake()
		return pending, p.keepUnlessEnded(ctx, n)
	}
	if !p.openAccount() {
		p.lock.UnlockAndWake()
		return pending, errs.ErrClosed
	}
	e := p.entries.Use(call.Index())
	p.unlink(e) // the slot's last owner may have withdrawn, or been killed
	e.status.Store(idle)
	e.weight, e.arrival, e.holder = n, p.state.arrivals.Add(1), p.host.Session()
	status := uint64(call.ID().Generation())<<32 | waiting
	e.status.Store(status)
	hook.At("permits.join.published")
	p.append(link(call.Index() + 1))
	if !p.state.awaited.Load() {
		p.state.turns.Count()
		p.state.awaited.Store(true)
		p.NoteHolds()
		p.creditAll() // a return that came before this has told nobody
	}
	var wakes park.Wakes
	p.serve(&wakes)
	next := p.state.head == link(call.Index()+1)
	p.lock.Unlock(&wakes)
	wakes.Flush()
	return park.Pending{Word: &e.status, Mask: ^uint64(0), Bits: status, Next: next}, nil
}

// leave ends a wait for n permits.
func (p *Pool) leave(ctx context.Context, call park.Call, n uint64, cause error) error {
	e := p.entries.At(call.Index())
	if status := e.status.Load(); isWaiting(status) {
		hook.At("permits.cancel.entered")
		if e.status.CompareAndSwap(status, withdrawn) {
			hook.At("permits.cancel.withdrawn")
			p.withdrawals.Add(call.Index())
			p.lock.Defer(lwlock.Routine) // those behind may now fit
			return cmp.Or(cause, errDamaged)
		}
	}
	if e.status.Load() != granted {
		return errDamaged
	}
	if cause == nil {
		return p.keepUnlessEnded(ctx, n)
	}
	p.Release(n)
	return cause
}

// The rest needs the lock.

// serve grants permits down the list, and stops at the first waiter that does not fit.
func (p *Pool) serve(wakes *park.Wakes) {
	if p.serveInOrder(wakes); p.tangled {
		p.rebuild()
		p.serveInOrder(wakes)
	}
	if p.state.head == 0 && p.state.awaited.Load() {
		p.state.awaited.Store(false)
	}
}

func (p *Pool) serveInOrder(wakes *park.Wakes) {
	for l := p.state.head; l != 0 && !p.tangled; l = p.state.head {
		e := p.entry(l)
		status, a := e.status.Load(), p.accountOf(e)
		wanted := isWaiting(status) && a.session() == e.holder
		if wanted && !p.fits(e.weight) {
			return
		}
		p.tangled = p.tangled || e.linked == 0 || e.prev != 0
		if p.unlink(e); wanted {
			p.host.Step(func() { p.grant(l, status, wakes) })
		}
	}
}

func (p *Pool) accountOf(e *entry) *account { return &p.accounts[e.holder.Index()%len(p.accounts)] }

// grant fills the account first, since the waiter may release as soon as it is told.
func (p *Pool) grant(l link, status uint64, wakes *park.Wakes) {
	e := p.entry(l)
	a, weight := p.accountOf(e), e.weight
	before := a.granted.Load()
	p.state.grant.before = before
	p.state.grant.to = l
	a.granted.Store(before + weight)
	hook.At("permits.grant.charged")
	if e.status.CompareAndSwap(status, granted) {
		hook.At("permits.grant.told")
		p.state.out += weight
		p.state.turns.Count()
		wakes.Add(p.host, uint32(l-1))
	} else {
		a.granted.Store(before)
	}
	p.state.grant.to = 0
}

func (p *Pool) append(l link) {
	e := p.entry(l)
	e.prev, e.next, e.linked = p.state.tail, 0, 1
	if e.prev == 0 {
		p.state.head = l
	} else {
		p.entry(e.prev).next = l
	}
	p.state.tail = l
}

func (p *Pool) unlink(e *entry) {
	if e.linked == 0 {
		return
	}
	if e.linked = 0; e.prev == 0 {
		p.state.head = e.next
	} else {
		p.entry(e.prev).next = e.next
	}
	if e.next == 0 {
		p.state.tail = e.prev
	} else {
		p.entry(e.next).prev = e.prev
	}
}

func (p *Pool) unlinkIfWithdrawn(index uint32) {
	if e := p.entries.At(index); e.status.Load() == withdrawn {
		p.unlink(e)
		e.status.Store(idle)
	}
}

// entry checks a link from shared memory. A bad one yields a dummy, so that callers need
// no error paths.
func (p *Pool) entry(l link) *entry {
	e := p.entries.Find(uint32(l - 1))
	if e == nil {
		p.tangled = true
		return &p.dummy
	}
	return e
}
