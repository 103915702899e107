package segment

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

// CheckName is documented as shm.Segment.CheckName.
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

// Remove is documented as shm.Remove.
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

// Remove is documented as shm.Segment.Remove.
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
