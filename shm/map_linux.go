package shm

// unsafe is sound here: the addresses come from mmap and lie outside the Go
// heap, and a range is unmapped only once its Segment is unreachable.

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mapFile(file *os.File, size int) (mem []byte, err error) {
	err = control(file, func(fd uintptr) (err error) {
		mem, err = mmap(nil, size, int(fd), unix.MAP_SHARED)
		return err
	})
	return mem, err
}

func mmap(at unsafe.Pointer, size, fd, flags int) ([]byte, error) {
	start, err := unix.MmapPtr(fd, 0, at, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(start), size), nil
}

func unmap(mem []byte) {
	_ = unix.MunmapPtr(address(mem), uintptr(len(mem))) // a whole mapping of ours: cannot fail
}

func address(mem []byte) unsafe.Pointer { return unsafe.Pointer(&mem[0]) }
