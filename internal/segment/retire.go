package segment

// A closed segment's range stays mapped until the collector shows that no call
// can touch it. The collector paces itself by the heap and knows nothing of these
// ranges, so it is forced when they threaten a limit, and only then.

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"weak"
)

const (
	// A sync.Pool keeps a slot, and so its Segment, for up to two cycles more.
	cyclesToCollect = 3
	// Each range is a mapping, of which a process may have 65,530 by default.
	maxFreshRanges = 4096
	// Under RLIMIT_AS, fresh ranges may take an eighth of what the heap has left.
	spareDivisor = 8
)

var retired = retiredRanges{ranges: map[weak.Pointer[Segment]]retiredRange{}}

type retiredRanges struct {
	mu     sync.Mutex // held while collecting, so that nobody else takes the room
	ranges map[weak.Pointer[Segment]]retiredRange

	freshRanges, freshBytes int
}

// A retiredRange is fresh until forced collections have shown that the program
// still holds its Segment. After that, only a failed mapping forces more.
type retiredRange struct {
	mappings [][]byte
	survived int // forced collections
}

func (r retiredRange) bytes() (n int) {
	for _, mem := range r.mappings {
		n += len(mem)
	}
	return n
}

func (r retiredRange) unmap() {
	for _, mem := range r.mappings {
		unmap(mem)
	}
}

func (r retiredRange) fresh() bool { return r.survived < cyclesToCollect }

// retire unmaps a closed segment's range once nothing can reach it.
func retire(s *Segment) {
	retired.makeRoom(0) // first, as s itself is still reachable
	owner := weak.Make(s)
	retired.add(owner, s.mappings())
	runtime.AddCleanup(s, retired.release, owner)
}

func (r *retiredRanges) add(owner weak.Pointer[Segment], mappings [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.put(owner, retiredRange{mappings: mappings})
}

func (r *retiredRanges) release(owner weak.Pointer[Segment]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, mapped := r.take(owner); mapped { // or collect came first
		old.unmap()
	}
}

// makeRoom keeps the Go heap, which dies of a failed mapping, from being crowded
// out once size more bytes are mapped.
func (r *retiredRanges) makeRoom(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.crowded(size) {
		r.collect()
	}
}

func (r *retiredRanges) crowded(size int) bool {
	if r.freshRanges == 0 {
		return false
	}
	spare, limited := spareAddressSpace()
	return r.freshRanges >= maxFreshRanges || limited && r.freshBytes > (spare-size)/spareDivisor
}

// reclaim collects until fits succeeds, or all that can be unmapped has been.
func (r *retiredRanges) reclaim(fits func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for cycle := 0; !fits() && len(r.ranges) > 0 && cycle < cyclesToCollect; cycle++ {
		r.collect()
	}
}

// collect does the cleanups' work itself, since there is no waiting for them.
func (r *retiredRanges) collect() {
	runtime.GC()
	for _, owner := range slices.Collect(maps.Keys(r.ranges)) {
		old, _ := r.take(owner)
		if owner.Value() == nil {
			old.unmap()
		} else {
			r.put(owner, retiredRange{old.mappings, old.survived + 1})
		}
	}
}

func (r *retiredRanges) put(owner weak.Pointer[Segment], entry retiredRange) {
	r.ranges[owner] = entry
	if entry.fresh() {
		r.freshRanges += len(entry.mappings)
		r.freshBytes += entry.bytes()
	}
}

func (r *retiredRanges) take(owner weak.Pointer[Segment]) (entry retiredRange, found bool) {
	if entry, found = r.ranges[owner]; found && entry.fresh() {
		r.freshRanges -= len(entry.mappings)
		r.freshBytes -= entry.bytes()
	}
	delete(r.ranges, owner)
	return entry, found
}
