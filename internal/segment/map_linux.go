package segment

// unsafe is sound here: the addresses come from mmap and lie outside the Go
// heap, and a range is unmapped only once its Segment is unreachable.

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapFile takes back the ranges of closed segments before it gives up.
func mapFile(file *os.File, offset, size int) (mem []byte, err error) {
	fits := func() bool {
		err = control(file, func(fd uintptr) (err error) {
			mem, err = mmap(nil, size, int(fd), offset, unix.MAP_SHARED)
			return err
		})
		return !errors.Is(err, unix.ENOMEM)
	}
	retired.makeRoom(size)
	if !fits() {
		retired.reclaim(fits)
	}
	if err == nil {
		return mem, nil
	}
	if spare, limited := spareAddressSpace(); limited && spare < size {
		return nil, fmt.Errorf("map %d bytes: RLIMIT_AS (ulimit -v) leaves %d: %w", size, spare, err)
	}
	return nil, fmt.Errorf("map %d bytes: %w", size, err)
}

func mapToRead(file *os.File, size int) (mem []byte, err error) {
	err = control(file, func(fd uintptr) error {
		start, err := unix.MmapPtr(int(fd), 0, nil, uintptr(size), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return fmt.Errorf("map %d bytes: %w", size, err)
		}
		mem = unsafe.Slice((*byte)(start), size)
		return nil
	})
	return mem, err
}

// spareAddressSpace returns what RLIMIT_AS leaves, which is 0 if it cannot tell.
func spareAddressSpace() (spare int, limited bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur > math.MaxInt {
		return 0, false
	}
	pages, known := readNumber("/proc/self/statm")
	if !known {
		return 0, true
	}
	return max(int(limit.Cur)-int(pages)*os.Getpagesize(), 0), true
}

func mmap(at unsafe.Pointer, size, fd, offset, flags int) ([]byte, error) {
	start, err := unix.MmapPtr(fd, int64(offset), at, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(start), size), nil
}

func unmap(mem []byte) {
	_ = unix.MunmapPtr(address(mem), uintptr(len(mem))) // a whole mapping of ours: cannot fail
}

func address(mem []byte) unsafe.Pointer { return unsafe.Pointer(&mem[0]) }
