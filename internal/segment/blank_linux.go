package segment

// unsafe is sound here: the addresses come from mmap and lie outside the Go heap.
//
// Two habits of the kernel shape this file. Under mlockall(MCL_FUTURE) it fills a
// new mapping, though not one that grows from an unlocked page. And older kernels
// clear a fixed address before they charge for what is to go there, so a refused
// charge leaves a hole.

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	noFile        = -1
	privateZeroes = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
)

// blank replaces a mapping, in one step, with zeroes that no peer shares and that
// take no memory until touched. If it fails, the mapping is as it was.
func blank(mem []byte) error {
	fileErr := blankWithSparseFile(mem)
	if fileErr == nil {
		return nil
	}
	if err := blankWithPrivateMemory(mem); err != nil {
		return fmt.Errorf("unshare %d bytes: with a memfd: %w; with private memory: %w", len(mem), fileErr, err)
	}
	return nil
}

// blankWithSparseFile is never charged for, even under strict overcommit.
func blankWithSparseFile(mem []byte) error {
	fd, err := unix.MemfdCreate("wakeup-closed", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, int64(len(mem))); err != nil {
		return err
	}
	if page, err := mapUnlockedPage(fd, unix.MAP_SHARED); err == nil && moveOver(mem, page) == nil {
		return nil
	}
	// Newer kernels count both ranges of a move against RLIMIT_AS.
	return mapOver(mem, fd, unix.MAP_SHARED, unix.MADV_REMOVE)
}

// blankWithPrivateMemory may be charged for, so it builds the zeroes elsewhere,
// where a refusal does no harm.
func blankWithPrivateMemory(mem []byte) error {
	page, err := mapUnlockedPage(noFile, privateZeroes)
	if err == nil {
		var zeroes []byte
		if zeroes, err = grow(page, len(mem)); err == nil {
			err = moveOver(mem, zeroes)
		}
	}
	if err != nil && overcommits() {
		return mapOver(mem, noFile, privateZeroes, unix.MADV_DONTNEED)
	}
	return err
}

// overcommits reports whether MAP_NORESERVE is known to avoid the charge.
func overcommits() bool {
	const strict = 2
	mode, known := readNumber("/proc/sys/vm/overcommit_memory")
	return known && mode != strict
}

func mapUnlockedPage(fd, flags int) ([]byte, error) {
	page, err := mmap(nil, os.Getpagesize(), fd, 0, flags)
	if err != nil {
		return nil, err
	}
	if err := unix.Munlock(page); err != nil {
		unmap(page)
		return nil, err
	}
	return page, nil
}

// grow extends a mapping, wherever there is room. It consumes from.
func grow(from []byte, size int) ([]byte, error) {
	start, err := unix.MremapPtr(address(from), uintptr(len(from)), nil, uintptr(size), unix.MREMAP_MAYMOVE)
	if err != nil {
		unmap(from)
		return nil, err
	}
	return unsafe.Slice((*byte)(start), size), nil
}

// moveOver puts a mapping in mem's place, grown to fill it. It consumes from.
func moveOver(mem, from []byte) error {
	const flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
	_, err := unix.MremapPtr(address(from), uintptr(len(from)), address(mem), uintptr(len(mem)), flags)
	if err != nil {
		unmap(from)
	}
	return err
}

// mapOver needs no spare address space, but mlockall fills what it maps. discard
// is the advice that empties it again.
func mapOver(mem []byte, fd, flags, discard int) error {
	_ = unix.Munlock(mem) // or both would count against RLIMIT_MEMLOCK
	if _, err := mmap(address(mem), len(mem), fd, 0, flags|unix.MAP_FIXED); err != nil {
		return err
	}
	_ = unix.Munlock(mem)
	_ = unix.Madvise(mem, discard) // at worst, the memory goes when the range does
	return nil
}
