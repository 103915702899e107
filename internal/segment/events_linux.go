package segment

import (
	"encoding/binary"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// closeEvents tells when any writable description of a file is closed.
type closeEvents struct {
	inotify *os.File
	above   int // see watchCloses
	buffer  [16 * unix.SizeofInotifyEvent]byte
}

var inotifyInit = unix.InotifyInit1

func watchCloses(file *os.File) (*closeEvents, error) {
	e := new(closeEvents)
	return e, control(file, e.start)
}

func (e *closeEvents) start(fd uintptr) error {
	inotify, err := inotifyInit(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	if err = watch(inotify, fd); err == nil {
		// A dying process lets go of its highest descriptor first, and an inotify
		// instance can take many milliseconds. Have the liveness lock go before it.
		e.above, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, inotify+1)
	}
	if err != nil {
		unix.Close(inotify)
		return err
	}
	e.inotify = os.NewFile(uintptr(inotify), "inotify")
	return nil
}

func watch(inotify int, fd uintptr) error {
	_, err := unix.InotifyAddWatch(inotify, procPath(fd), unix.IN_CLOSE_WRITE)
	return err
}

// wait returns nil after one or more events. The zero deadline means none.
func (e *closeEvents) wait(deadline time.Time) error {
	if err := e.inotify.SetReadDeadline(deadline); err != nil {
		return err
	}
	n, err := e.inotify.Read(e.buffer[:])
	// Some kernels drop the watch of a file that has lost its name, once one of the
	// descriptors that came by that name is closed. An event on a file has no name after it.
	for event := range slices.Chunk(e.buffer[:n], unix.SizeofInotifyEvent) {
		if binary.NativeEndian.Uint32(event[4:])&unix.IN_IGNORED != 0 {
			_ = control(e.inotify, func(inotify uintptr) error { return watch(int(inotify), uintptr(e.above)) }) // the poll remains
		}
	}
	return err
}

// close ends any wait.
func (e *closeEvents) close() {
	e.inotify.Close() // first: it waits for any use of the other
	unix.Close(e.above)
}
