//go:build linux

package commit

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

const (
	recordSize = 64      // for a commit that has no request
	writeSize  = 1 << 20 // a larger group is written in parts
	maxLogSize = 1 << 30 // then it is emptied, so that a long run cannot fill the disk
)

// A log is a file that is really appended to and synced.
type log struct {
	file    *os.File
	state   *logState
	pending []byte
}

// logState is a log's part of the segment.
type logState struct {
	pid, fd int64 // the file has no name, so this is how others find it
	size    int64
}

func createLog(dir string, state *logState) (*log, error) {
	file, err := wakebench.CreateUnnamed(dir)
	if err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	state.pid, state.fd = int64(os.Getpid()), int64(file.Fd())
	return &log{file: file, state: state}, nil
}

// joinLog opens the log that another process created.
func joinLog(state *logState) (*log, error) {
	file, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", state.pid, state.fd), os.O_WRONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("open the leader's log: %w", err)
	}
	return &log{file: file, state: state}, nil
}

// append makes the requests durable, or if they are nil a record for each client.
func (l *log) append(clients []uint32, requests Batch) error {
	if l.state.size >= maxLogSize {
		if err := l.file.Truncate(0); err != nil {
			return err
		}
		l.state.size = 0
	}
	for i, client := range clients {
		if requests != nil {
			l.pending = append(l.pending, requests.Request(i)...)
		} else {
			var record [recordSize]byte
			binary.LittleEndian.PutUint32(record[:], client)
			l.pending = append(l.pending, record[:]...)
		}
		if len(l.pending) >= writeSize || i == len(clients)-1 {
			if _, err := l.file.WriteAt(l.pending, l.state.size); err != nil {
				return err
			}
			l.state.size += int64(len(l.pending))
			l.pending = l.pending[:0]
		}
	}
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(l.file.Fd())))
}
