package shm

// The region directory is append-only and lock-free, so that a process that is
// stopped or killed while adding a region holds nobody up. An entry is two
// words, each written once: the name's hash, then the size. A region starts
// where the one before it ends, so whoever must pass an entry that has no size
// yet voids it, and its creator tries again further on.

import (
	"fmt"
	"hash/fnv"
	"iter"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/pause"
)

const (
	maxRegions = 1024
	voided     = math.MaxUint64
)

type regionEntry struct {
	key  atomic.Uint64
	size atomic.Uint64
}

// Region returns the named part of the segment, creating it if this is the
// first request from any process. A new region is zeroed and aligned to 64
// bytes. Everyone must ask for the same size, or gets [ErrMismatch]. A segment
// has at most 1,024 regions, and they are never freed.
//
// Keep no Go pointers in a region, and do not touch it after Close. [Value] and
// [Slice] give the same bytes a type.
func (s *Segment) Region(name string, size int) ([]byte, error) {
	return s.region(name, size, "", glance.Label{Name: name})
}

// region also holds everyone to one shape, unless that is empty.
func (s *Segment) region(name string, size int, shape string, label glance.Label) ([]byte, error) {
	if name == "" || size <= 0 || size > MaxSize {
		return nil, fmt.Errorf("shm: region %q of %d bytes: needs a name and a size from 1 to %d", name, size, MaxSize)
	}
	index, offset, err := s.findRegion(hash(name), size)
	if err == nil && shape != "" {
		if have := &s.annex.shapes[index]; !have.CompareAndSwap(0, hash(shape)) && have.Load() != hash(shape) {
			err = fmt.Errorf("%w: it is not a %s", ErrMismatch, shape)
		}
	}
	if err == nil {
		s.annex.labelOf(index).write(label)
	}
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if err != nil {
		return nil, fmt.Errorf("shm: region %q: %w", name, err)
	}
	return s.mem[offset : offset+size : offset+size], nil
}

func (s attachment) Region(name string, size int, shape string, label glance.Label) ([]byte, error) {
	return s.region(name, size, shape, label)
}

// ExistingRegion returns nil if the region has not been made.
func (s attachment) ExistingRegion(name string) []byte {
	_, size := s.existingEntry(name)
	region, _ := s.region(name, size, "", glance.Label{})
	return region
}

// existingEntry returns a size of 0 if the region has not been made.
func (s *Segment) existingEntry(name string) (index, size int) {
	key := hash(name)
	for i, entry := range directory(s.head, s.annex) {
		if entry.key.Load() == key && entry.size.Load() != voided {
			return i, int(entry.size.Load())
		}
	}
	return 0, 0
}

// directory yields every entry. Those that an upgrade inherited do not count against
// the limit, since each old primitive now takes a second.
func directory(head *header, annex *annex) iter.Seq2[int, *regionEntry] {
	return func(yield func(int, *regionEntry) bool) {
		halves := [...]*[maxRegions]regionEntry{&head.regions, &annex.regions}
		for i := range maxRegions + int(min(head.Upgrade.Regions, maxRegions)) {
			if !yield(i, &halves[i/maxRegions][i%maxRegions]) {
				return
			}
		}
	}
}

func (s *Segment) findRegion(key uint64, size int) (index, offset int, err error) {
	defer runtime.KeepAlive(s)
	offset, end := headerSize, len(s.mem)-annexSize
	for i, entry := range directory(s.head, s.annex) {
		free := end - offset
		fits := roundUp(size) <= free
		if !fits && entry.key.Load() == 0 {
			return 0, 0, fmt.Errorf("%w: %d bytes wanted, %d free", ErrFull, size, free)
		}
		entry.key.CompareAndSwap(0, key)
		pause.At("region.add.named")
		mine := entry.key.Load() == key
		if mine && fits {
			entry.size.CompareAndSwap(0, uint64(size))
		} else {
			entry.size.CompareAndSwap(0, voided)
		}
		switch have := entry.size.Load(); {
		case have == voided:
		case have > uint64(free):
			return 0, 0, errs.Broken("a region reaches past the end of the segment")
		case !mine:
			offset = min(offset+roundUp(int(have)), end)
		case have != uint64(size):
			return 0, 0, fmt.Errorf("%w: it has %d bytes, not %d", ErrMismatch, have, size)
		default:
			return i, offset, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: all %d directory entries are taken", ErrFull, maxRegions)
}

// hash is never 0.
func hash(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return max(h.Sum64(), 1)
}
