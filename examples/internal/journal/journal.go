//go:build linux

package journal

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Journal is a log that is open for appending, by one goroutine at a time.
// Several processes may have it open, provided that after one dies in Append,
// another calls Repair before the next Append.
type Journal struct {
	file  *os.File
	whole int64 // the file is known to hold whole records up to here
	buf   []byte
}

// Open opens the log at path, creating it or cutting off its torn tail.
func Open(path string) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	j := &Journal{file: file, whole: int64(len(header))}
	if err = j.locked(j.start); err == nil {
		err = j.Repair()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return j, nil
}

// start gives the file a header, and makes its name durable.
func (j *Journal) start() error {
	whole, err := checkHeader(j.file)
	if err == nil && !whole {
		_, err = j.file.WriteAt([]byte(header), 0)
	}
	if err != nil {
		return err
	}
	path, err := filepath.EvalSymlinks(j.file.Name())
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Append adds records with one write and one fdatasync. If it returns nil they
// are durable.
func (j *Journal) Append(records []Record) error {
	if len(records) > MaxBatch {
		return fmt.Errorf("a batch of %d records is over the limit of %d", len(records), MaxBatch)
	}
	j.buf = j.buf[:0]
	for i := range records {
		j.buf = records[i].appendTo(j.buf)
	}
	return j.locked(func() error {
		end, err := j.file.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		if _, err = j.file.Write(j.buf); err == nil {
			err = j.sync()
		}
		if err == nil {
			j.whole = end + int64(len(j.buf))
		} else if stuck := j.file.Truncate(end); stuck != nil {
			// Later records would be lost behind this batch. Dying here makes
			// the next writer repair the log first.
			log.Fatalf("%v; then %v", err, stuck)
		}
		return err
	})
}

// Repair cuts off what a writer that died has left of its last record.
func (j *Journal) Repair() error {
	return j.locked(func() error {
		end, err := scan(j.file, j.whole, func(string) {})
		if err != nil {
			return err
		}
		j.whole = end
		if err := j.file.Truncate(end); err != nil {
			return err
		}
		return j.sync()
	})
}

// End returns the offset at which the last Open, Append or Repair left the log. All
// before it is durable. Logs that hold the same records have the same End.
func (j *Journal) End() int64 { return j.whole }

// ID returns a name for the file that is the same by whatever path it is opened.
func (j *Journal) ID() (string, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(j.file.Fd()), &stat)
	return fmt.Sprintf("%d-%d", stat.Dev, stat.Ino), os.NewSyscallError("fstat", err)
}

// Close closes the file.
func (j *Journal) Close() error { return j.file.Close() }

func (j *Journal) sync() error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(j.file.Fd())))
}

// locked keeps a process that is opening the log from taking another's
// unfinished write for a torn tail.
func (j *Journal) locked(f func() error) error {
	fd := int(j.file.Fd())
	if err := unix.Flock(fd, unix.LOCK_EX); err != nil {
		return os.NewSyscallError("flock", err)
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }() // cannot fail on an open file
	return f()
}
