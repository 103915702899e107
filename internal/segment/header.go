package segment

// A segment is a header and then its regions, end to end.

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

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

const (
	magic = "WAKEUPSG"
	// layoutVersion covers the header alone. Package kind has the regions' versions.
	// If it is raised, oldlayout.go must learn to read the one that it leaves behind.
	layoutVersion = 3
	cacheLine     = 64
)

// A preamble is what is read before the file is mapped. It is written in one call, behind
// the gate. Its first two fields and its last stay put in every version.
type preamble struct {
	Magic   [8]byte
	Version uint64
	Size    uint64 // of the header and the room for regions

	PlanAt, Planned uint64 // where an upgrade's plan lies and how many regions it has, or 0
	Unfinished      uint64 // not 0 while the contents are being made
	Moved           uint64 // how many bytes of the plan are in their new places

	WasLayout1 uint32 // not 0 if a process of that layout may yet try to attach
	Removed    uint32 // not 0 once Remove has been called; the name's lock guards it
}

const removedAt = cacheLine - 4

// A commonHeader is the start of the header, which every layout has had in this form.
type commonHeader struct {
	preamble

	deaths     atomic.Uint64 // attachments that ended without Close
	lastScan   atomic.Int64  // when the last shared scan began, in Unix nanoseconds; during one, odd and its latest step
	deathEpoch atomic.Uint64 // attempts to record a death, counted first
	halts      atomic.Uint64 // times that a process was found stopped or frozen; 0 in earlier layouts
	_          [cacheLine - 32]byte

	processes [MaxProcesses]atomic.Uint64 // the low half is the latest Process at each index
	pids      [MaxProcesses]atomic.Int32
}

// header is the start of a segment. Apart from the preamble, zero is its initial state.
type header struct {
	commonHeader

	notified  atomic.Uint64 // the departures that attachments were last notified for
	positions [maxDetectors]atomic.Uint64
	leftover  uint64 // the directory's entries that an upgrade has left, and that may never be used
	_         [cacheLine - 16 - 8*maxDetectors]byte

	path        [4096]byte // by which this run's first attachment came, for those that inherit
	regions     [2 * maxRegions]regionEntry
	labels      [maxRegions]label
	listeners   [MaxProcesses]listener
	selfReports [MaxProcesses]selfReport
	lastHalts   [MaxProcesses]lastHalt
	lastDeaths  [keptDeaths]deathRecord
}

var commonHeaderSize, headerSize = table.SizeOf[commonHeader](), table.SizeOf[header]()

// RoundUp returns the room that a region of that size takes.
func RoundUp(size int) int { return (size + cacheLine - 1) &^ (cacheLine - 1) }

func newPreamble(room int) preamble {
	return preamble{Magic: [8]byte([]byte(magic)), Version: layoutVersion, Size: uint64(headerSize + RoundUp(room))}
}

// write leaves Removed alone, since a remover does not pass the gate.
func (p preamble) write(file *os.File) error {
	encoded, err := binary.Append(nil, binary.NativeEndian, p)
	if err == nil {
		_, err = file.WriteAt(encoded[:removedAt], 0)
	}
	return bare(err)
}

// remake gives a named file empty contents, which are unfinished.
func remake(file *os.File, cfg Config) error {
	last, _ := readPreamble(file) // whatever it is, it goes
	if err := keepOutOldProcesses(file, last); err != nil {
		return err
	}
	if err := setMode(file, cfg.Mode); err != nil {
		return err
	}
	p := newPreamble(cfg.Size)
	p.WasLayout1 = last.WasLayout1
	return format(file, p)
}

func setMode(file *os.File, mode fs.FileMode) error {
	info, err := file.Stat()
	if mode = cmp.Or(mode, 0o600); err != nil || info.Mode().Perm() == mode {
		return err
	}
	if err := file.Chmod(mode); err != nil {
		return fmt.Errorf("give it mode %04o: %w; %s", mode, bare(err), ownership(info, nil))
	}
	return nil
}

// format gives a file empty contents, which are unfinished, and reserves their space.
func format(file *os.File, p preamble) error {
	p.Unfinished = 1
	if err := p.write(file); err != nil {
		return err
	}
	hook.At("segment.start.condemned")
	empty := func() error { return bare(file.Truncate(int64(binary.Size(p)))) }
	if err := empty(); err != nil {
		return err
	}
	hook.At("segment.start.emptied")
	if err := reserve(file, 0, int64(p.Size)); err != nil {
		return errors.Join(fmt.Errorf("reserve %d bytes: %w", p.Size, err), empty())
	}
	hook.At("segment.start.reserved")
	return nil
}

// readPreamble reads through the descriptor, since a short file would fault
// through a mapping. It gives an earlier layout's in the present form.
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
	least := headerSize
	switch {
	case p.Version == 0:
		return p, errHalfInitialised
	case p.Version > layoutVersion:
		return preamble{}, fmt.Errorf("%w: it has version %d, and this program uses version %d", ErrVersion, p.Version, layoutVersion)
	case p.Version < layoutVersion:
		p, least = fromOldPreamble(p)
	}
	switch {
	case p.Unfinished != 0:
		return p, errUnfinished
	case p.Size > uint64(size):
		return p, fmt.Errorf("%w: truncated to %d of %d bytes", ErrNotSegment, size, p.Size)
	case p.Size < uint64(least) || p.Size%cacheLine != 0:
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
		return fmt.Errorf("%w: a %w file that starts with %q", ErrNotSegment, ErrForeign, start)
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
