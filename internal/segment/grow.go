package segment

// A segment that was given no size grows while the set-up of a first attachment runs. That has
// the gate to itself, so nobody else has the file mapped, and later attachments map it whole.
// Here each growth is a further mapping, since the regions that are in use cannot move.
//
// Space is reserved before the header counts it. If the grower dies in between, the next start
// cuts the file back.

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
)

type growth struct {
	mu      sync.Mutex
	allowed bool
	extents []extent // by rising end
}

// An extent is a mapping of the file from offset to what was then its end.
type extent struct {
	offset int
	mem    []byte
}

func (e extent) end() int { return e.offset + len(e.mem) }

// growing returns a step that lets the segment grow for as long as setUp runs.
func growing(setUp func(*Segment) error) func(*Segment) error {
	return func(s *Segment) error {
		s.allowGrowth(true)
		defer s.allowGrowth(false)
		return setUp(s)
	}
}

func (s *Segment) allowGrowth(allowed bool) {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	s.growth.allowed = allowed
}

// lastExtent needs the lock.
func (s *Segment) lastExtent() extent {
	if n := len(s.growth.extents); n != 0 {
		return s.growth.extents[n-1]
	}
	return extent{0, s.mem}
}

// size returns how much of the file is mapped.
func (s *Segment) size() int {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	return s.lastExtent().end()
}

// makeRoom is for a region that is to be the last.
func (s *Segment) makeRoom(offset, size int) error {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	have, end := s.lastExtent().end(), offset+RoundUp(size)
	switch {
	case end <= have:
		return nil
	case !s.growth.allowed || s.closed.Load() || end-headerSize > MaxSize:
		return fmt.Errorf("%w: %d bytes wanted, %d free", ErrFull, size, have-offset)
	}
	if err := reserve(s.file, int64(have), int64(end)); err != nil {
		return fmt.Errorf("reserve %d bytes: %w", end, err)
	}
	hook.At("segment.grow.reserved")
	from := offset &^ (os.Getpagesize() - 1)
	mem, err := s.mapRange(from, end-from)
	if err != nil {
		return err
	}
	s.growth.extents = append(s.growth.extents, extent{from, mem})
	atomic.StoreUint64(&s.head.Size, uint64(end))
	hook.At("segment.grow.counted")
	return nil
}

// bytesOf gives a region the same address each time: that in the first mapping to reach its end.
func (s *Segment) bytesOf(r region) []byte {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	holder := extent{0, s.mem}
	for i := 0; holder.end() < r.offset+r.size; i++ {
		holder = s.growth.extents[i]
	}
	r.offset -= holder.offset
	if r.offset < 0 {
		return nil // the directory has been damaged
	}
	return r.in(holder.mem)
}

// mappings is for a segment that is closed, and so can have no more.
func (s *Segment) mappings() [][]byte {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	all := [][]byte{s.mem}
	for _, e := range s.growth.extents {
		all = append(all, e.mem)
	}
	return all
}
