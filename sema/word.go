package sema

// A semaphore's whole shared state is one word, whose low half is a futex.
//
//	bits 32-63  tokens
//	bits  2-31  a count that only rises, so the futex never returns to an old value
//	bit      1  owed: a wake is on its way, but its sender may be stopped or dead
//	bit      0  asleep: someone found no token and is, or will be, asleep
//
//	        a waiter finds no token         a post
//	quiet ─────────────────────────► asleep ──────► owed ──► quiet, once paid
//	                                    ▲─────────────┘ a waiter finds no token
//
// A post adds its tokens and moves to owed in one step, and after that only
// passes the word's address to the kernel, so the memory may be unmapped as soon
// as a token is taken. It therefore cannot record that it has paid. A sleeper
// that leaves, or the next post, pays again and records it.
//
// A post wakes every sleeping process rather than one per token. With one per
// token, a process stopped or killed just after its wake would strand the
// token while the others slept. It also leaves no count of sleepers to repair.

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
)

const (
	asleep    = 1 << 0 // outranks owed, so that falling asleep sets one bit
	owed      = 1 << 1
	stateMask = asleep | owed
	oneCount  = 1 << 2

	tokenShift = 32
	oneToken   = 1 << tokenShift
)

// advanced raises the count and sets the state, without carrying into the tokens.
func advanced(w uint64, state uint32) uint64 {
	return w&^(oneToken-1) | uint64((uint32(w)+oneCount)&^stateMask|state)
}

// A sharedWord is a semaphore's word that other processes may sleep on.
type sharedWord struct{ *atomic.Uint64 }

func (s sharedWord) Word() *atomic.Uint32 { return table.LowHalf(s.Uint64) }

// wake reads nothing from the word. A nil b pays at once.
func (s sharedWord) wake(b *park.Batch) { b.WakeAll(s.Word()) }

// Interrupt brings every process's scout back to look at the word.
func (s sharedWord) Interrupt() {
	for w := s.Load(); !s.CompareAndSwap(w, advanced(w, owed)); {
		w = s.Load()
	}
	s.wake(nil)
}

// settle pays a wake that is owed, so that later posts need not.
func (s sharedWord) settle() {
	seen := s.Load()
	if seen&stateMask != owed {
		return
	}
	s.wake(nil)
	hook.At("semaphore.settle.paid")
	// Whoever has fallen asleep since has changed the low half.
	for w := seen; uint32(w) == uint32(seen) && !s.CompareAndSwap(w, advanced(w, 0)); {
		w = s.Load()
	}
}
