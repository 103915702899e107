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
	// Raise it when any of them changes.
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
	_ [cacheLine - 24]byte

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

// checkHeader returns the size of a segment that is safe to map. It reads
// through the descriptor, since a short file would fault through a mapping.
func checkHeader(file *os.File) (int, error) {
	size, err := regularSize(file)
	if err != nil {
		return 0, err
	}
	if size == 0 {
		return 0, fmt.Errorf("%w: the file is empty", ErrNotSegment)
	}
	if err := checkMagic(file); err != nil {
		return 0, err
	}
	var id identity
	if err := binary.Read(io.NewSectionReader(file, 0, size), binary.NativeEndian, &id); err != nil {
		return 0, fmt.Errorf("%w: truncated to %d bytes", ErrNotSegment, size)
	}
	switch {
	case id.Version != 0 && id.Version != layoutVersion:
		return 0, fmt.Errorf("%w: it has version %d, and this program uses version %d", ErrVersion, id.Version, layoutVersion)
	case id.Version == 0 || id.Size < uint64(headerSize):
		return 0, fmt.Errorf("%w: its header is half-initialised", ErrNotSegment)
	case id.Size > uint64(size):
		return 0, fmt.Errorf("%w: truncated to %d of %d bytes", ErrNotSegment, size, id.Size)
	}
	return int(id.Size), nil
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
