// Package waitq is how the goroutines of one process wait for something that any process
// may do.
//
//	Queue       the waiters; one of them watches shared memory, and resumes the rest
//	Eventcount  a futex word that lets a thread sleep until a condition may have changed
//	Listener    a sleep on an Eventcount that a context can end
//	Watch       turns the end of a context into an interrupt of a sleeper
//	BusyPoll    a short look for the condition before a sleep, made for as long as it pays
//
// It also has what makes a crowd cheap to resume: a list that allocates nothing, cache
// prefetches, and a radix sort.
package waitq
