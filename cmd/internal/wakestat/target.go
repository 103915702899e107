// Package wakestat is the command of that name, without its flags.
package wakestat

import (
	"os"

	"github.com/wakeup/wakeup/internal/segment"
)

// A Target follows a name through restarts. If the name is taken from a segment that is
// still in use, it stays with that one. One goroutine uses it at a time.
type Target struct {
	Name string
	file *os.File
}

// File returns the segment to read now. It is good until the next call, or Close.
func (t *Target) File() (_ *os.File, err error) {
	if !segment.IsInUse(t.file) {
		t.Close()
		t.file, err = segment.OpenInUse(t.Name)
	}
	return t.file, err
}

// Close lets go of the segment.
func (t *Target) Close() {
	t.file.Close() // it was only read, and may be nil
	t.file = nil
}
