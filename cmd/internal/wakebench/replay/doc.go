// Package replay is the workload in which a standby replays small records and
// must tell its WAL senders after each. It needs Linux.
//
// Every other sender is logical and follows the replayed position, which moves
// with each record. The rest are physical and follow the flushed position,
// which moves once in 1,024 records. A sender waits for the next MiB of log;
// woken before that, it looks and goes back to sleep.
//
// The variants differ only in how senders are woken:
//
//	none      they aren't, which is the ceiling
//	scan      lock every slot in turn, and set the latch of each that is concerned
//	registry  broadcast to the cond.Registry of the position that moved
package replay
