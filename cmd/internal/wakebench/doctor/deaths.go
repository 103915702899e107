//go:build linux

package doctor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const allowInotify = "let the seccomp filter allow inotify_init1 and inotify_add_watch"

var noticeTrial = trial{"notice", tryNotice, allowInotify}

// tryNotice listens for what a dying peer causes: the closing of a description
// that it had reopened through /proc.
func tryNotice(string) finding {
	memfd, err := unix.MemfdCreate("wakebench-doctor", unix.MFD_CLOEXEC)
	if err != nil {
		return finding{unknown, "there is no file to watch: memfd_create: " + err.Error(), ""}
	}
	defer unix.Close(memfd)
	path := fmt.Sprint("/proc/self/fd/", memfd)

	events, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return noticeFails("inotify_init1", err)
	}
	defer unix.Close(events)
	if _, err := unix.InotifyAddWatch(events, path, unix.IN_CLOSE_WRITE); err != nil {
		return noticeFails("inotify_add_watch", err)
	}
	peer, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fails(os.NewSyscallError("open", err), segmentRemedy(err))
	}
	unix.Close(peer)

	// The event is queued before close returns, and no other was asked for.
	if _, err := unix.Read(events, make([]byte, unix.SizeofInotifyEvent)); err != nil {
		return fails(errors.New("inotify did not report the closing of a memfd"), "run outside the sandbox that withholds the event")
	}
	return works("inotify reported the closing of a memfd")
}

func noticeFails(call string, err error) finding {
	raise := func(name string) string { return fmt.Sprintf("raise sysctl %s (now %s)", name, sysctl(name)) }
	var remedy string
	switch {
	case errors.Is(err, unix.EMFILE):
		remedy = raise("fs.inotify.max_user_instances") + ", or else ulimit -n"
	case errors.Is(err, unix.ENOSPC):
		remedy = raise("fs.inotify.max_user_watches")
	case refused(err) && filtered():
		remedy = allowInotify
	case errors.Is(err, unix.ENOSYS):
		remedy = "use a kernel built with CONFIG_INOTIFY_USER"
	default:
		remedy = segmentRemedy(err)
	}
	return fails(os.NewSyscallError(call, err), remedy)
}
