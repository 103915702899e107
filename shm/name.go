package shm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
)

// ErrNameLost means that a segment's file was deleted, moved or replaced. A start by that
// name gets it while the segment is still in use, unless [Remove] took the name.
var ErrNameLost = errs.New("segment has lost its name")

// CheckName returns [ErrNameLost] if a process that starts now would not find this
// segment. It asks the file system, in about two microseconds. An inherited attachment
// notices only deletion. An anonymous segment has no name to lose.
func (s *Segment) CheckName() error {
	named, err := hasName(s.file, s.path)
	switch {
	case s.closed.Load():
		return ErrClosed
	case err == nil && !named:
		err = ErrNameLost
	}
	return fail("check", s.file.Name(), err)
}

// Remove deletes a segment's name, whatever its layout version. Attached
// processes carry on, and another segment may be created beside them. A file
// that holds something else is left alone, with [ErrNotSegment]. A name that was
// deleted in some other way is for [Segment.Remove] to free.
func Remove(name string) error {
	path, err := resolve(name)
	if err != nil {
		return fail("remove", name, err)
	}
	file, err := openNamed(path)
	if err != nil {
		return fail("remove", path, err)
	}
	defer file.Close()
	if err := checkRemovable(file); err != nil {
		return fail("remove", path, err)
	}
	return fail("remove", path, unlinkIfSame(file, path))
}

// Remove deletes the name that s was opened by, unless the name is gone or has
// passed to another segment. Every survivor of a broken segment may therefore
// call Remove and then [OpenOrCreate], and all meet in one new segment.
// Removers take turns, so one that is stopped inside Remove holds up the others.
// An inherited attachment deletes nothing, but frees a name that its file has lost.
func (s *Segment) Remove() error {
	s.nameMu.Lock()
	defer s.nameMu.Unlock()
	if s.closed.Load() {
		return ErrClosed
	}
	path := cmp.Or(s.path, s.claim.path)
	if s.path == "" {
		if named, err := hasName(s.file, path); path == "" || named || err != nil {
			return fail("remove", path, err)
		}
	}
	err := unlinkIfSame(s.file, path)
	s.dropClaimIfRemoved()
	return fail("remove", path, err)
}

// unlinkIfSame holds the name's lock, so that of two removers the second cannot
// delete a successor made after the first.
func unlinkIfSame(file *os.File, path string) (err error) {
	if err := lockByte(file, exclusive, nameByte); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlockBytes(file, nameByte, 1)) }()
	// First, or a starter could find the name gone, and take that for an accident.
	if err := markRemoved(file, 1); err != nil {
		return err
	}
	if named, err := hasName(file, path); err != nil || !named {
		return err
	}
	if err = bare(os.Remove(path)); err != nil {
		err = errors.Join(err, markRemoved(file, 0))
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: that needs write access to the directory and, in a sticky one such as /dev/shm, "+
			"the file's owner; %s", err, ownership(file.Stat()))
	}
	return err
}

// markRemoved reads nothing of the header, which may be damaged or of another layout.
func markRemoved(file *os.File, mark uint32) error {
	if size, err := regularSize(file); err != nil || size < cacheLine {
		return err // nobody is attached to that
	}
	return bare(binary.Write(io.NewOffsetWriter(file, removedAt), binary.NativeEndian, mark))
}

// forgetRemover clears the mark of one that died before it took the name.
func (s *Segment) forgetRemover() {
	if atomic.LoadUint32(&s.head.Removed) == 0 {
		return
	}
	if locked, _ := tryLockBytes(s.file, exclusive, nameByte, 1); locked {
		if named, _ := hasName(s.file, s.path); named {
			atomic.StoreUint32(&s.head.Removed, 0)
		}
		_ = unlockBytes(s.file, nameByte, 1) // it has just been taken, so this cannot fail
	}
}

// bare drops the path from an error, since fail adds it.
func bare(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
