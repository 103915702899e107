package permits

import (
	"cmp"
	"slices"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
)

// Repair implements park.Protocol.
func (p *Pool) Repair() { p.lock.Repair() }

// Policy implements park.Protocol.
func (p *Pool) Policy() park.RepairPolicy {
	return park.RepairPolicy{Runs: &p.entries.Runs, Abandoned: p.abandoned, Poll: p.poll}
}

func (p *Pool) poll() {
	p.lock.Poll()
	p.NoteHolds()
}

// abandoned looks at every account. One that is gone may have had permits, or have returned
// them and not yet served the waiters.
func (p *Pool) abandoned() bool {
	for i := range p.inUse() {
		if a := &p.accounts[i]; p.isAbandoned(a) && (a.held() != 0 || p.state.awaited.Load()) {
			return true
		}
	}
	return p.lock.Abandoned()
}

func (p *Pool) isAbandoned(a *account) bool {
	holder := a.session()
	return holder != 0 && !p.host.IsOpen(holder)
}

// rebuild makes the total and the list anew, leaving out those who are gone.
func (p *Pool) rebuild() {
	if g := &p.state.grant; g.to != 0 {
		// The entry is as the granter or the waiter left it: another wait needs the lock.
		if e := p.entry(g.to); e.status.Load() != granted {
			p.accountOf(e).granted.Store(g.before)
		}
		hook.At("permits.rebuild.undone")
		g.to = 0
	}
	p.state.searched.Store(false)
	p.relink()
	p.state.awaited.Store(p.state.head != 0) // before the accounts are read, as in join
	var out uint64
	for i := range p.inUse() {
		a := &p.accounts[i]
		if p.isAbandoned(a) {
			hook.At("permits.rebuild.striking")
			p.strikeOut(a)
		}
		p.credit(a)
		out += a.granted.Load() - a.credited
	}
	p.state.out = out
}

func (p *Pool) relink() {
	var waiters []link
	for index, e := range p.entries.All() {
		e.linked = 0
		switch status := e.status.Load(); {
		case !isWaiting(status):
		case p.host.Owned(index, uint32(status>>32)):
			waiters = append(waiters, link(index+1))
		default:
			e.status.CompareAndSwap(status, idle)
		}
	}
	slices.SortFunc(waiters, func(a, b link) int { return cmp.Compare(p.entry(a).arrival, p.entry(b).arrival) })
	p.state.head, p.state.tail, p.tangled = 0, 0, false
	for _, l := range waiters {
		p.append(l)
	}
}
