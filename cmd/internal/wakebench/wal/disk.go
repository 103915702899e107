//go:build linux

package wal

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxFileSize keeps a long run from filling the disk.
const maxFileSize = 1 << 30

// A Disk is a file that a log is written and synced to. After each GiB it is
// overwritten from the start, as PostgreSQL recycles its segments.
type Disk struct{ File *os.File }

// Write stores the bytes of the log that start at pos.
func (d *Disk) Write(p []byte, pos uint64) error {
	for len(p) > 0 {
		offset := (pos - Origin) % maxFileSize
		n, err := d.File.WriteAt(p[:min(uint64(len(p)), maxFileSize-offset)], int64(offset))
		if err != nil {
			return err
		}
		p, pos = p[n:], pos+uint64(n)
	}
	return nil
}

// Sync makes what has been written durable.
func (d *Disk) Sync() error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(d.File.Fd())))
}
