package shm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
)

const (
	magic = "WAKEUPSG"
	// layoutVersion covers the header and every primitive's shared state.
	// Raise it when any of them changes, and teach upgrade.go the released ones.
	layoutVersion = 2
	cacheLine     = 64
)

// identity opens the file. Its first two fields stay put in every version.
type identity struct {
	Magic   [8]byte
	Version uint64
	Size    uint64 // of the whole file
}

// A preamble is what is read before the file is mapped. It changes only behind the gate.
type preamble struct {
	identity
	Upgrade    upgrade
	Unfinished uint64 // not 0 while the contents are being made
}

// header is the start of a segment. Apart from the preamble, zero is its initial state.
type header struct {
	preamble
	_ [cacheLine - 48]byte

	deaths  atomic.Uint64 // attachments that ended without Close
	patrol  atomic.Int64  // when the poll's last sweep began, in Unix nanoseconds; during one, odd and its latest step
	burials atomic.Uint64 // attempts to record a death, counted first
	_       [cacheLine - 24]byte

	processes [MaxProcesses]atomic.Uint64 // the low half is the latest Process at each index
	pids      [MaxProcesses]atomic.Int32
	regions   [maxRegions]regionEntry
}

var headerSize = overlay.Size[header]()

func roundUp(size int) int { return (size + cacheLine - 1) &^ (cacheLine - 1) }

// remake gives a named file empty contents, which are unfinished.
func remake(file *os.File, cfg Config) error {
	last, _ := readPreamble(file) // whatever it is, it goes
	if last.Version == oldVersion {
		if err := keepOutOldProcesses(file); err != nil {
			return err
		}
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if mode := cmp.Or(cfg.Mode, 0o600); info.Mode().Perm() != mode {
		if err := file.Chmod(mode); err != nil {
			return fmt.Errorf("give it mode %04o: %w; %s", mode, bare(err), ownership(info, nil))
		}
	}
	return format(file, cfg.Size, last.Version == oldVersion)
}

// format gives a file empty contents, which are unfinished, and reserves their space.
func format(file *os.File, room int, wasOld bool) error {
	p := preamble{identity: identity{[8]byte([]byte(magic)), layoutVersion, fileSize(room)}, Unfinished: 1}
	if wasOld {
		p.Upgrade.Size = p.Size
	}
	if err := binary.Write(io.NewOffsetWriter(file, 0), binary.NativeEndian, p); err != nil {
		return bare(err)
	}
	pause.At("segment.start.condemned")
	empty := func() error { return bare(file.Truncate(int64(binary.Size(p)))) }
	if err := empty(); err != nil {
		return err
	}
	pause.At("segment.start.emptied")
	if err := reserve(file, int64(p.Size)); err != nil {
		return errors.Join(fmt.Errorf("reserve %d bytes: %w", p.Size, err), empty())
	}
	pause.At("segment.start.reserved")
	return nil
}

// attachableSize returns the size of a segment of this layout. It needs the gate.
func attachableSize(file *os.File) (int, error) {
	p, err := readPreamble(file)
	if err != nil && !errors.Is(err, errUnfinished) { // only its maker gets this far with that
		return 0, err
	}
	if p.Upgrade.Size == 0 {
		return int(p.Size), nil
	}
	return int(p.Upgrade.Size), keepOutOldProcesses(file)
}

// readPreamble reads through the descriptor, since a short file would fault
// through a mapping.
func readPreamble(file *os.File) (p preamble, err error) {
	size, err := regularSize(file)
	if err != nil {
		return p, err
	}
	if size == 0 {
		return p, fmt.Errorf("%w: the file is empty", ErrNotSegment)
	}
	if err := checkMagic(file); err != nil {
		return p, err
	}
	if err := binary.Read(io.NewSectionReader(file, 0, size), binary.NativeEndian, &p); err != nil {
		return p, fmt.Errorf("%w: truncated to %d bytes", ErrNotSegment, size)
	}
	claimed, least := cmp.Or(p.Upgrade.Size, p.Size), fileSize(0)
	switch {
	case p.Version == 0:
		return p, errHalfInitialised
	case p.Version == oldVersion:
		claimed, least = p.Size, uint64(headerSize)
	case p.Version != layoutVersion:
		return p, fmt.Errorf("%w: it has version %d, and this program uses version %d", ErrVersion, p.Version, layoutVersion)
	case p.Unfinished != 0:
		return p, errUnfinished
	}
	switch {
	case claimed > uint64(size):
		return p, fmt.Errorf("%w: truncated to %d of %d bytes", ErrNotSegment, size, claimed)
	case claimed < least || claimed%cacheLine != 0:
		return p, errHalfInitialised
	}
	return p, nil
}

var errUnfinished = fmt.Errorf("%w: its creator did not finish setting it up", fs.ErrNotExist)

var errHalfInitialised = fmt.Errorf("%w: its header is half-initialised", ErrNotSegment)

// checkRemovable accepts what is left of a segment, down to an empty file.
func checkRemovable(file *os.File) error {
	if _, err := regularSize(file); err != nil {
		return err
	}
	return checkMagic(file)
}

func checkMagic(file *os.File) error {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, int64(len(magic))))
	if err != nil {
		return err
	}
	if !strings.HasPrefix(magic, string(start)) {
		return fmt.Errorf("%w: a %w file that starts with %q", ErrNotSegment, glance.ErrForeign, start)
	}
	return nil
}

var errNotRegular = fmt.Errorf("%w: not a regular file", ErrNotSegment)

func regularSize(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errNotRegular
	}
	return info.Size(), nil
}
