package permits

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// An account's sums wrap, and pass from holder to holder without being reset. What lies
// between credited and returned is spare: free, but still counted in state.out.
type account struct {
	granted  atomic.Uint64 // written under the lock
	returned atomic.Uint64 // by its holder at any time; once that is gone, under the lock
	floor    atomic.Uint64 // no retake may leave returned below this; written under the lock
	credited uint64        // how much of returned has come off state.out, at most floor; guarded by the lock
	holder   atomic.Uint32 // a park.Session, or 0; written under the lock
	_        [28]byte
}

// excess is how far one sum is ahead of another, if it is.
func excess(sum, over uint64) uint64 { return uint64(max(int64(sum-over), 0)) }

func (a *account) session() park.Session { return park.Session(a.holder.Load()) }

func (a *account) held() uint64 {
	returned := a.returned.Load()
	return excess(a.granted.Load(), returned)
}

func (p *Pool) inUse() int { return min(int(p.state.accountsInUse.Load()), len(p.accounts)) }

// A retake that comes too late lowers returned for a moment, and any number can do so at
// once. These limits keep every difference of two sums within an int64.
const (
	largestRetake       = 1 << 32
	largestSizeToRetake = 1 << 62
)

// retake takes n of this session's spare permits, with no lock, if nobody waits.
func (p *Pool) retake(n uint64) bool {
	if n > largestRetake || p.size > largestSizeToRetake {
		return false
	}
	a := p.own
	var returned uint64
	// A lost swap is tried again, or on many processors most callers would go on to the lock.
	for swapped := false; !swapped; swapped = a.returned.CompareAndSwap(returned, returned-n) {
		// If the account is struck out after this load, the swap fails.
		returned = a.returned.Load()
		if a.session() != p.host.Session() || p.host.Closed() || excess(returned, a.floor.Load()) < n ||
			p.state.awaited.Load() || p.state.searched.Load() {
			return false
		}
		hook.At("permits.retake.checked")
	}
	hook.At("permits.retake.taken")
	// Either credit finds the swap, or this finds its floor. So too with Close.
	if excess(a.floor.Load(), returned-n) != 0 || p.host.Closed() {
		p.Release(n)
		return false
	}
	p.host.SyncRace()
	return true
}

// giveBack fails if this session holds fewer than n, or has ended.
func (p *Pool) giveBack(n uint64) bool {
	for a := p.own; n != 0; {
		// If the account is struck out after this load, the swap fails. If it is being struck
		// out, nothing is held, or else the holder has changed.
		returned := a.returned.Load()
		hook.At("permits.release.loaded")
		held := excess(a.granted.Load(), returned)
		if a.session() != p.host.Session() {
			return false
		}
		if held < n {
			if a.returned.Load() != returned {
				continue // other returns came between the loads, and the difference wrapped
			}
			return false
		}
		hook.At("permits.release.checked")
		if a.returned.CompareAndSwap(returned, returned+n) {
			break
		}
	}
	return true
}

// The rest needs the lock.

// take grants n permits to this process, if they are free and nobody waits.
func (p *Pool) take(n uint64) bool {
	if p.state.head != 0 || !p.openAccount() {
		return false
	}
	if !p.fits(n) {
		if p.credit(p.own); !p.fits(n) && !p.search(n) {
			return false
		}
	}
	before := p.own.granted.Load()
	p.own.granted.Store(before + n)
	hook.At("permits.take.granted")
	// Close does not wait for this. Either it finds the grant, or this finds the set closed.
	if p.host.Closed() {
		p.own.granted.Store(before)
		return false
	}
	p.state.out += n
	return true
}

// search stops retakes while it credits every account. Otherwise a spare permit could always
// be in an account that it had passed, or had yet to reach.
func (p *Pool) search(n uint64) (fits bool) {
	p.state.searched.Store(true)
	p.creditAll()
	p.state.searched.Store(false)
	return p.fits(n)
}

func (p *Pool) fits(n uint64) bool { return n <= p.size-min(p.state.out, p.size) }

// openAccount fails if the set is closed, since a later session may have the account.
func (p *Pool) openAccount() bool {
	if p.host.Closed() {
		return false
	}
	if self := p.host.Session(); p.own.session() != self {
		p.state.accountsInUse.Store(uint32(max(p.inUse(), self.Index()+1)))
		if p.own.session() != 0 {
			p.strikeOut(p.own)
		}
		p.own.holder.Store(uint32(self))
	}
	return true
}

// credit makes an account's spare permits free for all.
func (p *Pool) credit(a *account) {
	spare := excess(a.returned.Load(), a.credited)
	if spare == 0 {
		return
	}
	hook.At("permits.credit.counted")
	a.floor.Store(a.credited + spare)
	hook.At("permits.credit.floored")
	spare = min(spare, excess(a.returned.Load(), a.credited)) // a retake may have missed the floor
	a.credited += spare
	p.state.out -= spare
}

func (p *Pool) creditAll() {
	for i := range p.inUse() {
		p.credit(&p.accounts[i])
	}
}

// strikeOut returns all that an account has, for a holder that is gone. It moves the sums
// past any value that a caller of a closed set may have read, and be about to swap. The
// holder goes last, so that a repair finishes this if it is cut short.
func (p *Pool) strikeOut(a *account) {
	granted := a.granted.Load()
	fresh := granted + 1
	p.state.reclaimed.Add(excess(granted, a.returned.Swap(fresh)))
	hook.At("permits.strike.returned")
	p.state.out -= granted - a.credited
	a.granted.Store(fresh)
	a.floor.Store(fresh)
	a.credited = fresh
	a.holder.Store(0)
}
