package wakestat

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/readout"
	"github.com/wakeup/wakeup/internal/segment"
)

// A Listing is the segments in a directory and any others in use, or those of one process.
type Listing struct {
	Directory string  `json:"directory,omitempty"`
	PID       int     `json:"pid,omitempty"`
	Segments  []Entry `json:"segments"`
	// Unreadable counts the files that this user may not read, which may be segments too.
	Unreadable int `json:"unreadable"`
}

// An Entry is one segment.
type Entry struct {
	// Name is what to give wakestat: a name in the directory, a path, or a link in /proc.
	Name      string `json:"name"`
	Size      int    `json:"size"`
	Processes int    `json:"processes"`
	Stale     bool   `json:"stale"`
	Layout    int    `json:"layout"`
	// One that has no path here is Anonymous, or has a FormerPath: it was Deleted or moved, or is a container's.
	Anonymous  bool   `json:"anonymous,omitempty"`
	FormerPath string `json:"former_path,omitempty"`
	Deleted    bool   `json:"deleted,omitempty"`
	// Error says why a file that begins as a segment does cannot be read. The figures are then zero.
	Error string `json:"error,omitempty"`
	// Report is there in the listing of one process.
	Report *inspect.Report `json:"report,omitempty"`

	outdated bool
	file     fs.FileInfo
}

// List passes over other programs' files, and over those of inUse that are in dir.
func List(dir string, inUse []segment.Descriptor) (*Listing, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Listing{Directory: dir, Segments: []Entry{}}
	for _, f := range files {
		if info, err := f.Info(); err == nil && info.Mode().IsRegular() && info.Size() != 0 {
			l.add(filepath.Join(dir, f.Name()), Entry{Name: f.Name(), file: info})
		}
	}
	for _, d := range inUse {
		if !slices.ContainsFunc(l.Segments, func(e Entry) bool { return os.SameFile(e.file, d.File) }) {
			l.addInUse(d)
		}
	}
	return l, nil
}

// ListProcess returns the segments that a process has attached, each with its report.
func ListProcess(pid int) (*Listing, error) {
	inUse, err := segment.DescriptorsOf(pid)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no process %d", pid)
	case err != nil:
		return nil, fmt.Errorf("process %d: %w; run as its user, or as root", pid, err)
	}
	l := &Listing{PID: pid, Segments: []Entry{}}
	for _, d := range inUse {
		l.addInUse(d)
	}
	for i, e := range l.Segments {
		l.Segments[i].Report, _ = inspect.Read(e.Name) // its entry says why there is none
	}
	return l, nil
}

func (l *Listing) addInUse(d segment.Descriptor) {
	e := Entry{Name: d.Link, Anonymous: d.Path == "", FormerPath: d.Path, Deleted: d.Deleted, file: d.File}
	if named, _ := os.Stat(d.Path); os.SameFile(named, d.File) { // what fails is not the same
		e = Entry{Name: d.Path, file: d.File}
	}
	l.add(e.Name, e)
}

func (l *Listing) add(path string, e Entry) {
	file, err := segment.OpenReadOnly(path)
	if err != nil {
		if errors.Is(err, fs.ErrPermission) {
			l.Unreadable++
		}
		return
	}
	defer file.Close()
	err = segment.Read(file, func(seg *segment.Info) error {
		e.Size, e.Processes, e.Stale, e.Layout, e.outdated = seg.Size, seg.Attached(), seg.Attached() == 0, seg.Version, seg.Outdated
		return nil
	})
	if err != nil {
		e.Error = errors.Unwrap(err).Error()
	}
	if !errors.Is(err, segment.ErrForeign) {
		l.Segments = append(l.Segments, e)
	}
}

// WriteTable writes l for people to read.
func (l *Listing) WriteTable(w io.Writer) error {
	var p page
	switch {
	case len(l.Segments) != 0:
		p.row("NAME", "SIZE", "PROCESSES", "STATE")
	case l.PID != 0:
		p.line(fmt.Sprintf("PID %d has no segment attached.", l.PID))
	default:
		p.line("No segments in " + l.Directory + ", and none in use by a process that this user may look into.")
	}
	for _, e := range l.Segments {
		if e.Error != "" {
			p.row(e.Name, "-", "-", e.Error)
		} else {
			p.row(e.Name, size(e.Size), fmt.Sprint(e.Processes), e.state())
		}
	}
	if l.Unreadable != 0 {
		p.line(fmt.Sprintf("This user may not read %s.", readout.Count(l.Unreadable, "other file")))
	}
	for _, e := range l.Segments {
		if e.Report != nil {
			p.line("")
			p.report(e.Report)
		}
	}
	return p.writeTo(w)
}

func (e Entry) state() string {
	state := liveness(e.Stale)
	switch {
	case e.Anonymous:
		state += "; anonymous"
	case e.Deleted:
		state += "; deleted from " + e.FormerPath
	case e.FormerPath != "":
		state += "; moved from " + e.FormerPath + ", or there in a container"
	}
	if e.outdated {
		state += fmt.Sprintf("; layout %d, which only its own release can read", e.Layout)
	}
	return state
}
