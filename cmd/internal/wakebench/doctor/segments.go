//go:build linux

package doctor

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/shm"
)

const (
	segmentSize = 4096

	allowSegments = "let the seccomp filter allow memfd_create, fallocate, linkat, fcntl, mremap, timerfd_create, timerfd_settime, inotify_init1 and inotify_add_watch"
	moreFiles     = "raise ulimit -n"
	noRemedy      = "no remedy is known for this error"
)

var (
	namedTrial      = trial{"named", tryNamed, allowSegments}
	anonymousTrial  = trial{"anonymous", tryAnonymous, allowSegments}
	descriptorTrial = trial{"descriptor", tryDescriptor, allowSegments}
)

func tryNamed(path string) finding {
	err := createAndOpen(path)
	const elsewhere = "; or give segments a path on another file system, or use anonymous ones"
	switch {
	case err == nil:
		return works("one was made in /dev/shm, and opened by its name")
	case errors.Is(err, unix.ENOSPC):
		return fails(err, "free or enlarge /dev/shm (--shm-size in Docker and Podman)"+elsewhere)
	case errors.Is(err, unix.EOPNOTSUPP):
		return fails(err, "mount a tmpfs on /dev/shm; where even that lacks O_TMPFILE, as under gVisor, use anonymous segments")
	case errors.Is(err, unix.EROFS), errors.Is(err, unix.EACCES), errors.Is(err, fs.ErrNotExist):
		return fails(err, "mount a tmpfs on /dev/shm that this user may write"+elsewhere)
	}
	return fails(err, segmentRemedy(err))
}

func createAndOpen(path string) error {
	first, err := shm.Create(path, shm.Config{Size: segmentSize})
	if err != nil {
		return err
	}
	second, err := shm.Open(path)
	if err == nil {
		err = second.Close()
	}
	return errors.Join(err, first.Remove(), first.Close())
}

func tryAnonymous(string) finding {
	seg, err := shm.CreateAnonymous(segmentSize)
	if err == nil {
		err = seg.Close()
	}
	if err != nil {
		return fails(err, segmentRemedy(err))
	}
	return works("one was made")
}

func tryDescriptor(path string) finding {
	seg, err := shm.CreateAnonymous(segmentSize)
	if err != nil {
		if seg, err = shm.Create(path, shm.Config{Size: segmentSize}); err != nil {
			return fails(errors.New("there is no segment to attach to"), "")
		}
	}
	if err := errors.Join(inherit(seg), seg.Close()); err != nil {
		return fails(err, segmentRemedy(err))
	}
	return works("a segment was attached as a child attaches to it")
}

func inherit(seg *shm.Segment) error {
	file, err := seg.File()
	if err != nil {
		return err
	}
	defer file.Close()
	second, err := shm.Inherit(file)
	if err != nil {
		return err
	}
	return second.Close()
}

func segmentRemedy(err error) string {
	switch {
	case !haveProc():
		return "mount /proc"
	case errors.Is(err, unix.EMFILE):
		return moreFiles
	case errors.Is(err, unix.EFBIG):
		return "raise ulimit -f"
	case refused(err) && filtered():
		return allowSegments
	}
	return noRemedy
}
