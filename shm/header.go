package shm

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/overlay"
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

// header is the start of a segment. Apart from identity, zero is its initial state.
type header struct {
	identity
	upgrade upgrade
	_       [cacheLine - 40]byte

	deaths atomic.Uint64 // attachments that ended without Close
	patrol atomic.Int64  // when the latest sweep began, in Unix nanoseconds; odd until it ends
	_      [cacheLine - 16]byte

	processes [MaxProcesses]atomic.Uint64 // the low half is the latest Process at each index
	pids      [MaxProcesses]atomic.Int32
	regions   [maxRegions]regionEntry
}

var headerSize = overlay.Size[header]()

func roundUp(size int) int { return (size + cacheLine - 1) &^ (cacheLine - 1) }

// format reserves a new file's space and writes its identity.
func format(file *os.File, room int) error {
	id := identity{Magic: [8]byte([]byte(magic)), Version: layoutVersion, Size: uint64(headerSize + roundUp(room))}
	if err := reserve(file, int64(id.Size)); err != nil {
		return fmt.Errorf("reserve %d bytes: %w", id.Size, err)
	}
	return binary.Write(io.NewOffsetWriter(file, 0), binary.NativeEndian, id)
}

// prepare returns the size of a segment that is safe to map and attach to, having
// upgraded it if need be. room is what the caller would give a new one, or 0.
func prepare(file *os.File, room int) (int, error) {
	id, err := readIdentity(file)
	if err == nil && id.Version == oldVersion {
		err = upgradeFile(file, room)
	}
	if err != nil {
		return 0, err
	}
	upgraded, err := readUpgrade(file)
	if err != nil || upgraded.Size == 0 {
		return int(id.Size), err
	}
	if err := checkSize(file, upgraded.Size); err != nil {
		return 0, err
	}
	return int(upgraded.Size), keepOutOldProcesses(file)
}

// readIdentity reads through the descriptor, since a short file would fault
// through a mapping.
func readIdentity(file *os.File) (id identity, err error) {
	size, err := regularSize(file)
	if err != nil {
		return id, err
	}
	if size == 0 {
		return id, fmt.Errorf("%w: the file is empty", ErrNotSegment)
	}
	if err := checkMagic(file); err != nil {
		return id, err
	}
	if err := binary.Read(io.NewSectionReader(file, 0, size), binary.NativeEndian, &id); err != nil {
		return id, fmt.Errorf("%w: truncated to %d bytes", ErrNotSegment, size)
	}
	switch id.Version {
	case 0:
		return id, errHalfInitialised
	case oldVersion, layoutVersion:
		return id, checkSize(file, id.Size)
	}
	return id, fmt.Errorf("%w: it has version %d, and this program uses version %d", ErrVersion, id.Version, layoutVersion)
}

var errHalfInitialised = fmt.Errorf("%w: its header is half-initialised", ErrNotSegment)

func checkSize(file *os.File, claimed uint64) error {
	switch size, err := regularSize(file); {
	case err != nil:
		return err
	case claimed < uint64(headerSize):
		return errHalfInitialised
	case claimed > uint64(size):
		return fmt.Errorf("%w: truncated to %d of %d bytes", ErrNotSegment, size, claimed)
	}
	return nil
}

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
		return fmt.Errorf("%w: a foreign file that starts with %q", ErrNotSegment, start)
	}
	return nil
}

func regularSize(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%w: not a regular file", ErrNotSegment)
	}
	return info.Size(), nil
}
