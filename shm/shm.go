// Package shm provides segments: memory that several processes share, divided
// into named regions, with a record of who is attached and alive.
//
// Unrelated processes find a segment by name or path; children can inherit
// one by descriptor. A segment appears whole or not at all, with all its space
// reserved, so a full file system is an error at creation and never a fault
// later.
//
// A segment holds live state, not stored data: it is not synced to disk. One that
// an earlier release left is moved to the present layout on attaching; its regions
// and semaphores are kept, and its sets and primitives start anew.
//
// Processes that share a segment trust each other. Damaged contents give
// [ErrBroken] where they are noticed, but nothing stops a peer from writing lies
// or truncating the file.
//
// Segments need Linux with /proc mounted. Elsewhere every way of getting one
// returns [errors.ErrUnsupported].
package shm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/tenant"
)

var (
	// ErrClosed is returned for a segment that was closed, and by everything
	// that was opened in it.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that shared state is damaged, or that a process died
	// where its work cannot be repaired. Survivors can call [Segment.Remove]
	// and create the segment anew under the same name.
	ErrBroken = errs.ErrBroken
	// ErrMismatch means that a region exists with another size or shape.
	ErrMismatch = errs.ErrMismatch
	// ErrNotSegment means that a file is empty, truncated, unfinished or foreign.
	ErrNotSegment = errors.New("not a whole wakeup segment")
	// ErrVersion means that a segment has a later layout version, or an earlier one
	// that a live process is still using.
	ErrVersion = errors.New("segment has another layout version")
	// ErrFull means that a segment has no room for another region or process.
	ErrFull = errors.New("segment is full")
)

// MaxSize is the largest Config.Size.
const MaxSize = 1 << 40

// Config describes a segment to create.
type Config struct {
	// Size is the room for regions, in bytes. Each region takes its size
	// rounded up to a multiple of 64. The segment's own header comes on top.
	Size int
	// Mode is the file's permission bits, whatever the umask. Zero means 0600.
	Mode fs.FileMode
}

func (c Config) validate() error {
	if c.Size <= 0 || c.Size > MaxSize {
		return fmt.Errorf("size %d is outside 1 to %d bytes", c.Size, MaxSize)
	}
	if c.Mode != c.Mode.Perm() {
		return fmt.Errorf("mode %v has more than permission bits", c.Mode)
	}
	return nil
}

type link = tenant.Link

// A Segment is one attachment to shared memory. It is safe for concurrent use,
// and stays attached until Close.
type Segment struct {
	link

	path string   // empty if anonymous or inherited
	file *os.File // this attachment's own open file description; its lock proves life
	mem  []byte
	head *header
	self Process

	closed    atomic.Bool
	closeOnce sync.Once
	stopWatch chan struct{}
	watcher   sync.WaitGroup

	recoverMu   sync.Mutex // held while sweeping and announcing; guards announced
	announced   uint64     // the departures that hooks and tenants have heard of
	departureMu sync.Mutex // held while a user's departure hook runs
	onDeparture hooks
	onClose     hooks
}

// Create makes a new segment and attaches to it. A name with a slash is a
// path; any other names a file in /dev/shm. If the name is taken the error
// matches [fs.ErrExist].
func Create(name string, cfg Config) (*Segment, error) {
	path, err := resolve(name)
	if err != nil {
		return nil, fail("create", name, err)
	}
	if err := cfg.validate(); err != nil {
		return nil, fail("create", path, err)
	}
	file, err := createNamed(path, cfg)
	if err != nil {
		return nil, fail("create", path, err)
	}
	seg, err := attach(file, path, 0)
	return seg, fail("create", path, err)
}

// Open attaches to the segment that [Create] made under name. If there is none
// the error matches [fs.ErrNotExist].
func Open(name string) (*Segment, error) { return open(name, 0) }

func open(name string, room int) (*Segment, error) {
	path, err := resolve(name)
	if err != nil {
		return nil, fail("open", name, err)
	}
	file, err := openNamed(path)
	if err != nil {
		return nil, fail("open", path, err)
	}
	seg, err := attach(file, path, room)
	return seg, fail("open", path, err)
}

// OpenOrCreate attaches to the named segment, creating it if there is none.
// Processes that race all end up in the same one. An existing segment keeps
// its mode, and its size unless it is upgraded.
func OpenOrCreate(name string, cfg Config) (*Segment, error) {
	if err := cfg.validate(); err != nil {
		return nil, fail("create", name, err)
	}
	for {
		if seg, err := open(name, cfg.Size); !errors.Is(err, fs.ErrNotExist) {
			return seg, err
		}
		if seg, err := Create(name, cfg); !errors.Is(err, fs.ErrExist) {
			return seg, err
		}
	}
}

// CreateAnonymous makes a segment with size bytes for regions and no name. It
// vanishes with its last attachment or descriptor, so nothing can be left
// behind. Pass it to children with [Segment.File].
func CreateAnonymous(size int) (*Segment, error) {
	const name = "anonymous segment"
	if err := (Config{Size: size}).validate(); err != nil {
		return nil, fail("create", name, err)
	}
	file, err := createAnonymous(size)
	if err != nil {
		return nil, fail("create", name, err)
	}
	seg, err := attach(file, "", 0)
	return seg, fail("create", name, err)
}

// Inherit attaches to the segment behind a descriptor from [Segment.File]. The
// caller still owns file, and may close it.
func Inherit(file *os.File) (*Segment, error) {
	if file == nil {
		return nil, fail("inherit", "nil file", fs.ErrInvalid)
	}
	own, err := reopen(file)
	if err != nil {
		return nil, fail("inherit", file.Name(), err)
	}
	seg, err := attach(own, "", 0)
	return seg, fail("inherit", file.Name(), err)
}

// File returns a new descriptor of the segment, for exec.Cmd.ExtraFiles or a
// Unix socket. The caller closes it. Holding it does not keep this attachment
// looking alive.
func (s *Segment) File() (*os.File, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	file, err := reopen(s.file)
	return file, fail("reopen", s.file.Name(), err)
}

// Remove deletes a segment's name, whatever its layout version. Attached
// processes carry on. A file that holds something else is left alone, with
// [ErrNotSegment].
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
func (s *Segment) Remove() error {
	if s.closed.Load() {
		return ErrClosed
	}
	if s.path == "" {
		return nil
	}
	return fail("remove", s.path, unlinkIfSame(s.file, s.path))
}

// Close ends all this process's waits in the segment with [ErrClosed], then
// waits for calls and repairs under way, and detaches. It does not remove the name.
// Closing again does nothing. Close must not be called from a function that
// the segment or one of its primitives is running.
//
// A call that races with Close cannot fault. The bytes of a region, though,
// are no longer shared after Close, and must not be used.
func (s *Segment) Close() (err error) {
	s.closeOnce.Do(func() {
		s.closed.Store(true)
		close(s.stopWatch)
		s.awaitDepartureHooks()
		s.onClose.run()
		s.watcher.Wait() // only now: a repair may have been waiting on a tenant

		s.recoverMu.Lock()
		defer s.recoverMu.Unlock()
		// Lock-free calls may still be running. Give them private zeroes until
		// the collector shows that none is left. Announce the departure only
		// then, so that peers repair whatever such a call left half done.
		err = errors.Join(blank(s.mem), s.withdraw(), s.file.Close())
		retire(s)
	})
	return fail("close", s.file.Name(), err)
}

// attach maps file and enters this process in it. It owns file. room is for prepare.
func attach(file *os.File, path string, room int) (*Segment, error) {
	s := &Segment{path: path, file: file, stopWatch: make(chan struct{})}
	size, err := prepare(file, room)
	if err == nil {
		s.mem, err = mapFile(file, size)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	s.head = overlay.Value[header](s.mem)
	if err := s.enrol(); err != nil {
		unmap(s.mem)
		file.Close()
		return nil, err
	}
	s.link = tenant.NewLink(attachment{s})
	s.announced = s.head.departures()
	s.watcher.Go(s.watch)
	return s, nil
}

func resolve(name string) (string, error) {
	switch {
	case name == "" || name == "." || name == "..":
		return "", fmt.Errorf("%q is not a segment name", name)
	case strings.Contains(name, "/"):
		return filepath.Abs(name)
	}
	return "/dev/shm/" + name, nil
}

func fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shm: %s %s: %w", op, name, err)
}
