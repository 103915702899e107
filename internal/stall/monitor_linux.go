package stall

import "syscall"

// wakeMonitor makes the cheapest of calls, and makes it an ordinary one.
func wakeMonitor() { _, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0) }
