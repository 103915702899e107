package segment

// A run of a service lasts for as long as anybody is attached. The first attachment of the
// next has the gate to itself, and makes what the last run left fit to be used. It is
// attached only after that, so if it dies here the next starter does it all again.

import (
	"os"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/table"
)

// restart needs the gate to itself. room is what the caller would give a new segment, or 0.
func restart(file *os.File, room int) error {
	p, err := readPreamble(file)
	if err == nil {
		err = keepOutOldProcesses(file, p)
	}
	if err == nil {
		p, err = upgrade(file, p, room)
	}
	if err != nil {
		return err
	}
	return withMapping(file, int(p.Size), func(mem []byte) error {
		for r := range table.Overlay[header](mem).allRegions(len(mem)) {
			if r.isCurrent() && r.family.PerRun() {
				clear(r.in(mem))
				hook.At("segment.start.cleared")
			}
		}
		return nil
	})
}

// withMapping maps the start of file for as long as use runs.
func withMapping(file *os.File, size int, use func(mem []byte) error) error {
	mem, err := mapFile(file, 0, size)
	if err != nil {
		return err
	}
	defer unmap(mem)
	return use(mem)
}
