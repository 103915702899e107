package shm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MaxSize is the largest Config.Size.
const MaxSize = 1 << 40

// Config describes a segment to create.
type Config struct {
	// Size is the room for regions, in bytes. Each region takes its size
	// rounded up to a multiple of 64. The segment's own header, about 450 KiB, comes on top.
	Size int
	// Mode is the file's permission bits, whatever the umask. Zero means 0600.
	Mode fs.FileMode
	// Fresh says that the segment is the live state of one service. If it exists
	// and nobody is attached, it starts again from zero with this Size and Mode,
	// whichever release left it. If anybody is attached, it is kept.
	Fresh bool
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

// Create makes a new segment and attaches to it. A name with a slash is a
// path; any other names a file in /dev/shm. If the name is taken, by anything
// but a segment that cfg.Fresh discards, the error matches [fs.ErrExist].
func Create(name string, cfg Config) (*Segment, error) {
	return opener{cfg: &cfg, onlyNew: true}.openName(context.Background(), name)
}

// Open attaches to the segment that [Create] made under name. If there is none
// the error matches [fs.ErrNotExist].
func Open(name string) (*Segment, error) { return opener{}.openName(context.Background(), name) }

// OpenOrCreate attaches to the named segment, creating it if there is none.
// Processes that race all end up in the same one. An existing segment keeps
// its mode, and its size unless it is upgraded; but see Config.Fresh.
//
// If the name's last file was deleted while processes use it, other than by [Remove],
// this and [Create] fail with [ErrNameLost] until those have gone.
//
// In a directory such as /dev/shm, anyone can plant a file under the name. One that
// belongs to neither this user nor the directory's owner is refused with
// [fs.ErrPermission], unless cfg.Mode lets other users write.
func OpenOrCreate(name string, cfg Config) (*Segment, error) {
	return opener{cfg: &cfg}.openName(context.Background(), name)
}

// Start is [OpenOrCreate], and then runs setUp, which opens what the process
// needs. If the attachment is [Segment.First], every other way of attaching waits
// until setUp returns, so work done under that test runs once, and nobody sees it
// half done. Such a setUp must therefore not wait for another attachment.
//
// If setUp fails, panics or dies, the attachment is closed, and a segment that it
// created counts as never made: the next starter creates it. ctx covers the wait for
// another process's setUp.
func Start(ctx context.Context, name string, cfg Config, setUp func(*Segment) error) (*Segment, error) {
	if setUp == nil {
		return nil, fail("start", name, errors.New("nil setUp"))
	}
	return opener{cfg: &cfg, setUp: setUp}.openName(ctx, name)
}

// Created reports whether this attachment began with an empty segment: one that it
// made, or that Config.Fresh discarded the contents of. Others may attach at once,
// unless it comes from [Start].
func (s *Segment) Created() bool { return s.created }

// First reports whether this attachment found nobody attached, and so began a run of the
// service. Positions, standby configs and closures then start anew, and it is for this
// process to recover them from its log. An attachment that is Created is First too.
func (s *Segment) First() bool { return s.first }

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
	seg, err := (&Segment{file: file, first: true, created: true}).attach((*Segment).finish)
	return seg, fail("create", name, err)
}

// Inherit attaches to the segment behind a descriptor from [Segment.File]. The
// caller still owns file, and may close it. It opens the file anew, so a named
// segment's mode must let this user read and write.
func Inherit(file *os.File) (*Segment, error) {
	if file == nil {
		return nil, fail("inherit", "nil file", fs.ErrInvalid)
	}
	own, err := reopen(file)
	if err != nil {
		return nil, fail("inherit", file.Name(), err)
	}
	seg, err := opener{}.enter(context.Background(), own)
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

const defaultDir = "/dev/shm/"

func resolve(name string) (string, error) {
	switch {
	case name == "" || name == "." || name == "..":
		return "", fmt.Errorf("%q is not a segment name", name)
	case strings.Contains(name, "/"):
		return filepath.Abs(name)
	}
	return defaultDir + name, nil
}

func fail(op, name string, err error) error {
	switch bare := strings.TrimPrefix(name, "/"); {
	case err == nil:
		return nil
	case bare != name && !strings.Contains(bare, "/") && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
		// As shm_open(3) would have it named.
		return fmt.Errorf("shm: %s %s: %w; a name with a slash is a path, so for %s write %q", op, name, err, defaultDir+bare, bare)
	}
	return fmt.Errorf("shm: %s %s: %w", op, name, err)
}
