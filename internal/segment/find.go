package segment

// Finding the segments that are in use, whether or not they have names. /proc shows which of a process's
// descriptors hold a liveness lock, so no other program's file is opened, on a file system that may hang.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeup/wakeup/internal/table"
)

// A Descriptor is one through which a process is attached.
type Descriptor struct {
	Link    string // in /proc
	Path    string // as the process would name it, or last did; empty if it is anonymous
	Deleted bool
	File    fs.FileInfo
}

// DescriptorsOf returns one for each segment that a process has attached.
func DescriptorsOf(pid int) ([]Descriptor, error) { return appendDescriptors(nil, pid) }

// AllDescriptors returns one for each segment that a process which this user may look into has attached.
func AllDescriptors() (found []Descriptor) {
	processes, _ := os.ReadDir("/proc") // without it there are no segments
	for _, process := range processes {
		if pid, err := strconv.Atoi(process.Name()); err == nil {
			found, _ = appendDescriptors(found, pid) // it has gone, or is another user's
		}
	}
	return found
}

func appendDescriptors(found []Descriptor, pid int) ([]Descriptor, error) {
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, fd := range descriptors {
		link := fmt.Sprintf("/proc/%d/fd/%s", pid, fd.Name())
		target, failed := os.Readlink(link)
		if errors.Is(failed, fs.ErrPermission) {
			return found, bare(failed)
		}
		if !filepath.IsAbs(target) || !holdsLivenessLock(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, fd.Name())) {
			continue
		}
		d := Descriptor{Link: link}
		if d.File, failed = os.Stat(link); failed != nil || slices.ContainsFunc(found, func(e Descriptor) bool { return os.SameFile(d.File, e.File) }) {
			continue
		}
		if file, failed := openToRead(link); failed == nil {
			if d.describe(file, target) {
				found = append(found, d)
			}
			file.Close()
		}
	}
	return found, bare(err)
}

// describe reports false for another program's file. It prefers the path in the header, since the
// creator's link keeps the made-up name that the file had before it was given one.
func (d *Descriptor) describe(file *os.File, target string) bool {
	err := readMapping(file, func(p preamble, mem []byte) error {
		if p.Version == layoutVersion {
			d.Path = table.Overlay[header](mem).firstPath()
		}
		return nil
	})
	if named, _ := hasName(file, ""); !isAnonymous(file) {
		d.Path, d.Deleted = cmp.Or(d.Path, strings.TrimSuffix(target, " (deleted)")), !named
	}
	return !errors.Is(err, ErrForeign)
}

func holdsLivenessLock(fdinfo string) bool {
	text, _ := os.ReadFile(fdinfo) // it has been closed since
	for line := range strings.Lines(string(text)) {
		var (
			ignored     string
			first, last int
		)
		_, err := fmt.Sscanf(line, "lock: %s OFDLCK ADVISORY WRITE -1 %s %d %d", &ignored, &ignored, &first, &last)
		if err == nil && first == last && first >= oldLivenessBytes && first < livenessBytes+MaxProcesses {
			return true
		}
	}
	return false
}

// OpenInUse is OpenReadOnly, but prefers a segment that has lost the name, and is still in use, to one
// that is missing or stale. It fails with [ErrNameLost] if there is such a one that this user cannot reach.
func OpenInUse(name string) (*os.File, error) {
	named, err := OpenReadOnly(name)
	path, badName := resolve(name)
	if badName != nil || errors.Is(err, fs.ErrPermission) || IsInUse(named) {
		return named, err
	}
	if target, err := os.Readlink(path); err == nil && !strings.HasPrefix(path, "/proc/") { // a service opens no link
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	lost, unreachable := openLost(path)
	if lost == nil && unreachable == nil {
		return named, err
	}
	named.Close() // which may be nil
	return lost, fail("read", path, unreachable)
}

// IsInUse reports whether a process is attached to file, which may be nil.
func IsInUse(file *os.File) bool {
	taken, err := findLock(file, shared, oldLivenessBytes, 2*MaxProcesses)
	return err == nil && taken >= 0
}

// openLost returns nil and no error if there is none.
func openLost(path string) (*os.File, error) {
	present, _ := os.Stat(path) // which may be nil
	for _, d := range AllDescriptors() {
		if !os.SameFile(d.File, present) && isSamePlace(d.Path, path) && sharesFileSystem(d.File, path) {
			if file, err := openToReadAs(d.Link, path); err == nil {
				return file, nil
			}
		}
	}
	c, inode := new(claim), int64(-1)
	defer c.drop()
	if present != nil {
		inode = int64(inodeOf(present) & inodeMask)
	}
	if c.openFor(inode, path) == nil && len(c.rivals()) != 0 {
		return nil, fmt.Errorf("%w: its file was deleted or replaced, and processes still use it; "+
			"only root or their own user, outside any container, can read it now", ErrNameLost)
	}
	return nil, nil
}

func isSamePlace(a, b string) bool {
	first, _ := os.Stat(filepath.Dir(a)) // what fails is not the same
	second, _ := os.Stat(filepath.Dir(b))
	return a == b || filepath.Base(a) == filepath.Base(b) && os.SameFile(first, second)
}

// sharesFileSystem tells this machine's file at path from a container's.
func sharesFileSystem(file fs.FileInfo, path string) bool {
	for path != "/" {
		path = filepath.Dir(path)
		if above, err := os.Stat(path); err == nil {
			return deviceOf(above) == deviceOf(file)
		}
	}
	return false
}
