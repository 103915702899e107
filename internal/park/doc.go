// Package park is the layer between the kernel and the protocols: slots on
// which a caller sleeps, and batches that wake them.
//
// A protocol needs only what is in protocol.go, call.go, ticket.go and wakes.go:
//
//	Protocol   what it implements
//	Host       who is alive, whether the set is closed, and Step for work without a slot
//	Handle     runs a function as a Call, with a slot; Hold and Ticket outlive one
//	Call       Await sleeps until a condition holds
//	Wakes      Add owes a sleeper a wake, and Flush pays
//
// The rest is the inside of package sema. Where a set keeps its slots, and who
// else may be using them, is known only to its backing.
//
// # Invariants
//
// A protocol's own state is the only truth. A waiter arms its slot, checks
// that state again, and only then sleeps. A waker changes the state and then
// wakes the slot. Atomics are sequentially consistent, so either the waiter
// sees the change or the waker sees the armed slot. A wake carries no meaning
// and leaves nothing behind on a slot that is not armed: it may be late, doubled
// or meant for an earlier owner. That is why a repair may wake freely, and why
// lock waits, group waits and a user's tokens share a slot without disturbing
// one another.
//
// A slot stays armed until its wake has arrived, and every waker that finds it
// armed pays. None relies on another, who may be stopped or dead.
package park
