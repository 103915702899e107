package segment

// The region directory is append-only and lock-free, so that a process that is
// stopped or killed while adding a region holds nobody up. An entry gets its name's
// hash, and then its descriptor, each in one step. A region starts where the one before it
// ends, so whoever must pass an entry that has no descriptor yet voids it, and its
// creator tries again further on. Only an upgrade, behind the gate, takes entries out.

import (
	"fmt"
	"hash/fnv"
	"iter"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
)

const (
	maxRegions = 1024
	voided     = math.MaxUint64
)

type regionEntry struct {
	key        atomic.Uint64
	descriptor atomic.Uint64
	shape      atomic.Uint64 // a hash of all else that its openers must agree on, or 0
}

// A descriptor says what a region is. It fits in a word.
//
//	bits 56-63  version
//	bits 48-55  family
//	bits 46-47  standing
//	bits  0-45  size
type descriptor struct {
	size     int
	standing standing
	family   kind.Family
	version  uint8
}

type standing uint8

const (
	inUse standing = iota
	// An unclaimed region comes from a layout that did not say what it was. It is the
	// embedder's, unless a set or a primitive is the first to ask for its name.
	unclaimed
	// A replaced region is what is left of an earlier version of a set or a primitive.
	replaced
)

func describe(family kind.Family, size int) descriptor {
	return descriptor{size: size, family: family, version: family.Version()}
}

func (d descriptor) pack() uint64 {
	return uint64(d.size) | uint64(d.standing)<<46 | uint64(d.family)<<48 | uint64(d.version)<<56
}

func unpack(word uint64) descriptor {
	return descriptor{int(word & (1<<46 - 1)), standing(word >> 46 & 3), kind.Family(word >> 48), uint8(word >> 56)}
}

// isCurrent reports whether this build can use the region as what it says that it is.
func (d descriptor) isCurrent() bool {
	return d.standing == inUse && d.family.Known() && d.version == d.family.Version()
}

// claimedBy returns what an opener makes of a region that has its name.
func (d descriptor) claimedBy(want descriptor) descriptor {
	switch {
	case d.standing == replaced:
	case want.family.OnSet():
		if d.standing == unclaimed {
			return descriptor{size: d.size, standing: replaced, family: want.family}
		}
	case d.family == kind.Bytes && d.size == want.size:
		return want // a view or a semaphore adopts plain bytes
	}
	return d
}

// Region holds everyone who asks for more than bytes to one label.
func (s *Segment) Region(label Label, size int) ([]byte, error) {
	if label.Name == "" || size <= 0 || size > MaxSize {
		return nil, fmt.Errorf("shm: region %q of %d bytes: needs a name and a size from 1 to %d", label.Name, size, MaxSize)
	}
	want := describe(label.Kind.Family, size)
	r, err := s.findRegion(hash(label.Name), want)
	if err == nil {
		err = s.checkRegion(r, want, label)
	}
	if s.closed.Load() {
		return nil, ErrClosed
	}
	if err != nil {
		return nil, fmt.Errorf("shm: region %q: %w", label.Name, err)
	}
	s.head.labelOf(r.index).write(label)
	return s.bytesOf(r), nil
}

func (s *Segment) checkRegion(have region, want descriptor, label Label) error {
	typed := want.family != kind.Bytes
	switch {
	case typed && have.family != want.family:
		return fmt.Errorf("%w: it is not a %v", ErrMismatch, label.Kind)
	case typed && have.version != want.version:
		return fmt.Errorf("%w: it is a %v of version %d, and this program uses version %d; stop every process of the other build%s",
			ErrVersion, have.family, have.version, want.version, s.suchAsAPeer())
	case have.size != want.size:
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrMismatch, have.size, want.size)
	case typed && !have.entry.shape.CompareAndSwap(0, shapeOf(label)) && have.entry.shape.Load() != shapeOf(label):
		if label.Set != "" {
			return fmt.Errorf("%w: it is not a %v on the %d slots of set %q", ErrMismatch, label.Kind, label.Slots, label.Set)
		}
		return fmt.Errorf("%w: it is not a %v", ErrMismatch, label.Kind)
	}
	return nil
}

func (s *Segment) suchAsAPeer() string {
	for _, peer := range s.Peers() {
		if peer.Process != s.self {
			return fmt.Sprintf("; process %d is attached", peer.PID)
		}
	}
	return ""
}

// shapeOf is stored with the embedder's data if it is a view's, so that form must never change.
func shapeOf(l Label) uint64 {
	if l.Kind.Family == kind.View {
		return hash("view of " + l.Kind.Type)
	}
	return hash(fmt.Sprint(l.Kind.Limits, l.Slots, hash(l.Set), hash(l.Kind.Type)))
}

// ExistingRegion returns a region whatever its size, or nil.
func (s *Segment) ExistingRegion(name string) []byte {
	r, _ := s.lastRegion(name, func(d descriptor) bool { return d.standing == inUse })
	return s.bytesOf(r)
}

// Predecessor returns the start of the region that an upgrade has replaced by this one,
// or nil. It is of any earlier or later version of the family.
func (s *Segment) Predecessor(name string, family kind.Family) []byte {
	if r, found := s.lastRegion(name, func(d descriptor) bool { return d.standing == replaced && d.family == family }); found {
		return s.bytesOf(r)
	}
	return nil
}

func (s *Segment) lastRegion(name string, wanted func(descriptor) bool) (last region, found bool) {
	defer runtime.KeepAlive(s)
	key := hash(name)
	for r := range s.head.allRegions(s.size()) {
		if r.entry.key.Load() == key && wanted(r.descriptor) {
			last, found = r, true
		}
	}
	return last, found
}

// A region is an entry of the directory, as it was read.
type region struct {
	descriptor
	entry         *regionEntry
	index, offset int
}

func (r region) in(mem []byte) []byte { return mem[r.offset : r.offset+r.size : r.offset+r.size] }

// directory has an entry more for each that is left over from an upgrade, so that those
// do not count against the limit.
func (h *header) directory() []regionEntry {
	return h.regions[:maxRegions+min(h.leftover, maxRegions)]
}

// allRegions ends at the first entry that is unused, unfinished or damaged, since nothing
// after it can be found. end is the segment's size.
func (h *header) allRegions(end int) iter.Seq[region] {
	return func(yield func(region) bool) {
		offset := headerSize
		for i := range h.directory() {
			word := h.regions[i].descriptor.Load()
			if word == voided {
				continue
			}
			d := unpack(word)
			if d.size == 0 || d.size > end-offset || !yield(region{d, &h.regions[i], i, offset}) {
				return
			}
			offset += RoundUp(d.size)
		}
	}
}

// findRegion returns the region that has key, whatever it is, or adds one.
func (s *Segment) findRegion(key uint64, want descriptor) (region, error) {
	defer runtime.KeepAlive(s)
	offset := headerSize
	for i := range s.head.directory() {
		entry := &s.head.regions[i]
		if entry.key.Load() == 0 {
			if err := s.makeRoom(offset, want.size); err != nil {
				return region{}, err
			}
		}
		fits := RoundUp(want.size) <= s.size()-offset
		entry.key.CompareAndSwap(0, key)
		hook.At("region.add.named")
		mine := entry.key.Load() == key
		if mine && fits {
			entry.descriptor.CompareAndSwap(0, want.pack())
		} else {
			entry.descriptor.CompareAndSwap(0, voided)
		}
		word := entry.descriptor.Load()
		if word == voided {
			continue
		}
		have, free := unpack(word), s.size()-offset // anew, since another goroutine may have made room for it
		if have.size == 0 || have.size > free {
			return region{}, errs.Broken("a region reaches past the end of the segment")
		}
		if mine {
			if have = entry.claim(want); have.standing != replaced && have.size <= free {
				return region{have, entry, i, offset}, nil
			}
		}
		offset = offset + min(RoundUp(have.size), free)
	}
	return region{}, fmt.Errorf("%w: all %d directory entries are taken", ErrFull, maxRegions)
}

func (e *regionEntry) claim(want descriptor) descriptor {
	for {
		word := e.descriptor.Load()
		if next := unpack(word).claimedBy(want); next.pack() == word || e.descriptor.CompareAndSwap(word, next.pack()) {
			return next
		}
	}
}

// hash is never 0.
func hash(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return max(h.Sum64(), 1)
}
