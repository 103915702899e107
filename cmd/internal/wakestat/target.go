// Package wakestat is the command of that name, without its flags.
package wakestat

import (
	"os"

	"github.com/wakeup/wakeup/internal/segment"
)

// A Target follows a name through restarts. If the name is taken from a segment that is
// still in use, it stays with that one, which nothing else could then report.
// One goroutine uses it at a time.
type Target struct {
	Name string
	file *os.File
}

// File returns the segment to read now. It is good until the next call, or Close.
func (t *Target) File() (*os.File, error) {
	named, err := segment.OpenReadOnly(t.Name)
	if t.file != nil && !isSameFile(t.file, named) && isInUse(t.file) {
		named.Close() // which may be nil
		return t.file, nil
	}
	t.Close()
	t.file = named
	return named, err
}

// Close lets go of the segment.
func (t *Target) Close() {
	t.file.Close() // it was only read, and may be nil
	t.file = nil
}

func isSameFile(a, b *os.File) bool {
	first, _ := a.Stat() // what fails is not the same
	second, _ := b.Stat()
	return os.SameFile(first, second)
}

func isInUse(file *os.File) bool {
	header, err := readHeader(file)
	return err == nil && header.Attached() != 0
}

func readHeader(file *os.File) (header segment.HeaderInfo, err error) {
	err = segment.Read(file, func(seg *segment.Info) error {
		header = seg.HeaderInfo
		return nil
	})
	return header, err
}
