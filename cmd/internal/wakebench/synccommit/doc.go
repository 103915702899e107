// Package synccommit is the syncrep workload: the whole commit path of a
// primary with synchronous standbys. It needs Linux.
//
// A client gets a transaction ID and submits its record to a group, whose
// leader appends the records, flushes them and wakes the senders. The client
// then waits for the standbys, checks that they really hold its record, and
// ends the transaction by group clear. On the routes call and async, a pipeline's
// leader does the flushing and the waiting for it.
//
// The senders run in the leader's process and stream the log over loopback TCP,
// to built-in standby processes and to outside ones such as pg_receivewal.
// Each run has a new log, of which only the newest part is kept, 16 MiB at the
// least. A standby that falls further behind is dropped.
package synccommit
