// Package wakepipe lets a goroutine sleep in Go's network poller until another process writes to a pipe.
//
// A goroutine that blocks in futex(2) keeps its processor, so each of its wakes also wakes
// the runtime's monitor, which then polls for a while. In a process that does little else
// that is most of the cost. The poller leaves the monitor asleep, for as long as
// package stall allows.
//
// The peer opens that through /proc. That can fail, as between
// containers, so there must be another way in.
package wakepipe

// An Address says where a Pipe is, to a process that sees the same /proc.
type Address struct {
	PID, FD uint32
	Inode   uint64 // not zero
}
