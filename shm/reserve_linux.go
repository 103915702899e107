package shm

import (
	"os"

	"golang.org/x/sys/unix"
)

func reserve(file *os.File, size int64) error {
	return control(file, func(fd uintptr) error { return unix.Fallocate(int(fd), 0, 0, size) })
}
