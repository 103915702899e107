package shm

import "golang.org/x/sys/unix"

// RefuseEvents makes this process one that has no inotify instance to spare.
func RefuseEvents() { inotifyInit = func(int) (int, error) { return -1, unix.EMFILE } }

// Reserve allocates a file's first bytes.
var Reserve = reserve
