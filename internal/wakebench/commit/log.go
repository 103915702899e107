//go:build linux

package commit

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/wakebench"
)

const (
	recordSize = 64
	maxLogSize = 1 << 30 // then it is emptied, so that a long run cannot fill the disk
)

// A log is a file that is really appended to and synced.
type log struct {
	file    *os.File
	size    int64
	records []byte
}

func createLog(dir string) (*log, error) {
	file, err := wakebench.CreateUnnamed(dir)
	if err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	return &log{file: file}, nil
}

// append makes one record durable for each client.
func (l *log) append(clients []uint32) error {
	if l.size >= maxLogSize {
		if err := l.file.Truncate(0); err != nil {
			return err
		}
		l.size = 0
	}
	l.records = l.records[:0]
	for _, client := range clients {
		var record [recordSize]byte
		binary.LittleEndian.PutUint32(record[:], client)
		l.records = append(l.records, record[:]...)
	}
	if _, err := l.file.WriteAt(l.records, l.size); err != nil {
		return err
	}
	l.size += int64(len(l.records))
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(l.file.Fd())))
}

func (l *log) close() { l.file.Close() }
