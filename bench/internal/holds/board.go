//go:build linux

package holds

import (
	"errors"
	"math"
	"math/bits"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The phases of a run. Reading the clock twice costs as much as an operation, so
// waits are timed in one phase and operations counted in the next. A wait that
// began before counting is recorded whenever it ends: none can hide by starving.
const (
	warmup = iota
	timed
	counted
	stop
)

const (
	line    = 128 // two cache lines, which the processor fetches together
	subBits = 3   // a bucket is at most an eighth as wide as its waits are long
	buckets = 312
)

// A header starts the board. It and record are laid out as in holds.c.
type header struct {
	phase                                           atomic.Uint64
	procs, callers, readPercent, permits, maxWeight uint64
	violations                                      atomic.Uint64
	_                                               [line - 7*8]byte

	begun, ended uint64        // writes, counted under the lock
	held         atomic.Uint64 // permits
	_            [line - 3*8]byte

	_ [line]byte // glibc's lock
}

// A record is written by one caller.
type record struct {
	counted, writes, longest, random uint64
	waits                            [buckets]uint32
}

// A board is the memory that a run's processes share, apart from any segment.
type board struct {
	*header
	records []record
	memory  []byte
}

const headerSize, recordSize = int(unsafe.Sizeof(header{})), int(unsafe.Sizeof(record{}))

// mapBoard's casts are sound because a mapping is page-aligned, its length
// bounds the records, and neither type holds a pointer.
func mapBoard(file *os.File) (board, error) {
	info, err := file.Stat()
	if err != nil {
		return board{}, err
	}
	size := int(info.Size())
	if size < headerSize+recordSize {
		return board{}, errors.New("the board has no callers")
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return board{}, os.NewSyscallError("mmap", err)
	}
	records := unsafe.Slice((*record)(unsafe.Pointer(&memory[headerSize])), (size-headerSize)/recordSize)
	return board{(*header)(unsafe.Pointer(&memory[0])), records, memory}, nil
}

func (b board) unmap() error { return unix.Munmap(b.memory) }

func (r *record) noteWait(ns uint64) {
	shift := bits.Len64(ns|1<<subBits) - 1 - subBits
	r.waits[min(shift<<subBits+int(ns>>shift), buckets-1)]++
	r.longest = max(r.longest, ns)
}

// ceiling returns the longest wait that falls in a bucket.
func ceiling(bucket int) time.Duration {
	shift := max(bucket>>subBits-1, 0)
	return time.Duration(bucket-shift<<subBits+1)<<shift - 1
}

// tail returns the wait of rank q, rounded up to its bucket's end, and the longest.
func tail(records []record, q float64) (ranked, longest time.Duration) {
	var all [buckets]float64
	var total float64
	for i := range records {
		longest = max(longest, time.Duration(records[i].longest))
		for bucket, n := range &records[i].waits {
			all[bucket] += float64(n)
			total += float64(n)
		}
	}
	bucket := 0
	for left := math.Ceil(q * total); left > all[bucket]; bucket++ {
		left -= all[bucket]
	}
	return min(ceiling(bucket), longest), longest
}
