package shm

// unsafe is sound here: the addresses come from mmap and lie outside the Go
// heap, and a range is unmapped only once its Segment is unreachable.

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const readWrite = unix.PROT_READ | unix.PROT_WRITE

func mapFile(file *os.File, size int) (mem []byte, err error) {
	err = control(file, func(fd uintptr) error {
		start, err := unix.MmapPtr(int(fd), 0, nil, uintptr(size), readWrite, unix.MAP_SHARED)
		if err == nil {
			mem = unsafe.Slice((*byte)(start), size)
		}
		return err
	})
	return mem, err
}

// blank replaces a mapping, in one step, with private zeroes that take no memory.
func blank(mem []byte) error {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), readWrite, flags)
	return err
}

func unmap(mem []byte) {
	_ = unix.MunmapPtr(unsafe.Pointer(&mem[0]), uintptr(len(mem))) // a whole mapping of ours: cannot fail
}
