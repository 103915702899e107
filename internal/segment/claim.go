package segment

// A file's name can be deleted under a live service, as by systemd's RemoveIPC, and the next
// process to start would then make a second segment. So each attachment also claims its name,
// with a lock that outlives it: on a byte of the directory, and on one of the mount's root,
// since the directory can go too. The byte is a hash of the name above the low bits of the
// file's inode. Whoever begins a run first looks for a claim on its name for another file.
//
// Remove cannot drop the locks of others. It marks the file, which a starter reads through
// /proc. Each attachment also drops its claim at its next poll, for a starter that cannot
// see that process there.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	inodeBits = 24
	inodeMask = 1<<inodeBits - 1
	// lingering is how long a claim can outlast Remove in a process that runs.
	lingering = period + period/2
)

// A claim is a name, as the directories above it know it. The zero claim has none.
type claim struct {
	path  string
	inode int64 // its low bits

	mu    sync.Mutex
	spots []spot
}

type spot struct {
	dir   *os.File
	first int64 // of the bytes for the name
}

func (c *claim) open(file *os.File, path string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return c.openFor(int64(inodeOf(info)&inodeMask), path)
}

// openFor passes over a directory that this user may not read, where there can be no lock.
func (c *claim) openFor(inode int64, path string) error {
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return bare(err)
	}
	c.path, c.inode = filepath.Join(dir, filepath.Base(path)), inode
	for _, above := range slices.Compact([]string{dir, mountRoot(dir)}) {
		opened, err := os.Open(above)
		if errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return bare(err)
		}
		name := strings.TrimPrefix(strings.TrimPrefix(c.path, above), "/")
		c.spots = append(c.spots, spot{opened, int64(hash(name) >> (inodeBits + 2) << inodeBits)})
	}
	return nil
}

func (c *claim) take() {
	for _, s := range c.spots {
		_, _ = tryLockBytes(s.dir, shared, s.first+c.inode, 1) // some file systems lock no directory
	}
}

func (c *claim) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.spots {
		closeLocked(s.dir)
	}
	c.spots = nil
}

// checkRivals fails if processes still use a file that has lost the name, but not to Remove.
func (c *claim) checkRivals(ctx context.Context) error {
	for start := time.Now(); ; {
		unseen := false
		for _, inode := range c.rivals() {
			switch links := descriptorsOf(filepath.Dir(c.path), inode); {
			case len(links) == 0:
				unseen = true
			case !slices.ContainsFunc(links, wasRemoved) && slices.Contains(c.rivals(), inode):
				return fmt.Errorf("%w: its file was deleted or replaced, but is still in use; stop the processes that `wakestat %s` lists", ErrNameLost, links[0])
			}
		}
		if !unseen {
			return nil
		}
		if time.Since(start) > lingering {
			return fmt.Errorf("%w: its file was deleted or replaced, and processes still use it; stop them. As root and outside any container, "+
				"`wakestat %s` lists them", ErrNameLost, c.path)
		}
		select {
		case <-time.After(period / 8):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// rivals returns the inodes, other than its own, for which the name is claimed.
func (c *claim) rivals() (inodes []int64) {
	for _, s := range c.spots {
		var search func(from, to int64)
		search = func(from, to int64) {
			if from >= to {
				return
			}
			// A lock that starts elsewhere is another program's.
			if at, _ := findLock(s.dir, exclusive, s.first+from, to-from); at >= s.first+from {
				inodes = append(inodes, at-s.first)
				search(from, at-s.first)
				search(at-s.first+1, to)
			}
		}
		search(0, c.inode)
		search(c.inode+1, inodeMask+1)
	}
	slices.Sort(inodes)
	return slices.Compact(inodes)
}

// descriptorsOf returns the links of /proc to a file that is or was in dir. It asks nothing
// of other file systems, which may hang.
func descriptorsOf(dir string, inode int64) []string {
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	return slices.DeleteFunc(links, func(link string) bool {
		if target, _ := os.Readlink(link); filepath.Dir(target) != dir {
			return true
		}
		info, err := os.Stat(link)
		return err != nil || !info.Mode().IsRegular() || int64(inodeOf(info)&inodeMask) != inode
	})
}

func wasRemoved(link string) bool {
	file, err := openToRead(link)
	if err != nil {
		return false
	}
	defer file.Close()
	var mark uint32
	return binary.Read(io.NewSectionReader(file, removedAt, 4), binary.NativeEndian, &mark) == nil && mark != 0
}

func (h *header) firstPath() string {
	path, _, _ := bytes.Cut(h.path[:], []byte{0})
	return string(path)
}

// claimInherited claims the name by which the run began, unless that has passed to another file.
func (s *Segment) claimInherited() error {
	path := s.head.firstPath()
	if path == "" {
		return nil
	}
	named, _ := hasName(s.file, path)
	linked, _ := hasName(s.file, "")
	if !named && linked || atomic.LoadUint32(&s.head.Removed) != 0 {
		return nil
	}
	err := s.claim.open(s.file, path)
	s.claim.take()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // it is in another container, say
		return nil
	}
	return err
}

// dropClaimIfRemoved makes a system call only if Remove has been called.
func (s *Segment) dropClaimIfRemoved() {
	if atomic.LoadUint32(&s.head.Removed) != 0 && s.claim.isHeld() {
		if named, err := hasName(s.file, s.claim.path); err == nil && !named {
			s.claim.drop()
		}
	}
}

func (c *claim) isHeld() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spots != nil
}
