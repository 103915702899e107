package segment

import "golang.org/x/sys/unix"

// RefuseEvents makes this process one that has no inotify instance to spare.
func RefuseEvents() { inotifyInit = func(int) (int, error) { return -1, unix.EMFILE } }

// Reserve allocates a file's first bytes.
var Reserve = reserve

// DropWatch does to a detector what some kernels do when its file has lost its name.
func DropWatch(s *Segment) error {
	s.detector.mu.Lock()
	defer s.detector.mu.Unlock()
	return control(s.detector.events.inotify, func(fd uintptr) error {
		_, err := unix.InotifyRmWatch(int(fd), 1) // an instance's first
		return err
	})
}
