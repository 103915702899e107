// Package wakebench runs a workload across real processes and measures it. It
// needs Linux.
//
// The calling process is the supervisor. For each run it creates an anonymous
// segment and re-executes its own binary as one leader and some workers, so
// that no run inherits another's threads, heap or peak memory, and a hung run
// can be killed whole. A program that calls [Plan.Run] must therefore call
// [RunIfChild] first thing in main.
//
// A run goes through these steps, each ordered by the supervisor:
//
//	open    the leader, then the workers, open the Workload and make clients
//	ready   the leader waits for whatever else the run needs
//	start   every client loops; warm-up, then the measured window
//	drain   clients finish the operation that they are in, and stop
//	stop    the leader stops serving and reports
//	finish  each process checks its clients, hands in its samples and exits
//
// The clients' loop is the same in every mode and workload. For an operation
// that is not sampled it allocates nothing, reads no clock and writes only the
// client's own cache line. An asynchronous run has one such loop in each
// process, which starts and reaps all its clients' operations in bulk.
package wakebench
