package wakestat

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wakeup/wakeup/internal/readout"
	"github.com/wakeup/wakeup/internal/segment"
)

// A Listing is the segments in a directory.
type Listing struct {
	Directory string  `json:"directory"`
	Segments  []Entry `json:"segments"`
	// Unreadable counts the files that this user may not read, which may be segments too.
	Unreadable int `json:"unreadable"`
}

// An Entry is one segment.
type Entry struct {
	Name      string `json:"name"`
	Size      int    `json:"size"`
	Processes int    `json:"processes"`
	Stale     bool   `json:"stale"`
	Layout    int    `json:"layout"`
	// Error says why a file that begins as a segment does cannot be read. The rest is then zero.
	Error string `json:"error,omitempty"`

	outdated bool
}

// List passes over other programs' files.
func List(dir string) (*Listing, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	listing := &Listing{Directory: dir, Segments: []Entry{}}
	for _, f := range files {
		if info, err := f.Info(); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		file, err := segment.OpenReadOnly(filepath.Join(dir, f.Name()))
		if err != nil {
			if errors.Is(err, fs.ErrPermission) {
				listing.Unreadable++
			}
			continue
		}
		header, err := readHeader(file)
		file.Close()
		switch attached := header.Attached(); {
		case err == nil:
			listing.Segments = append(listing.Segments, Entry{f.Name(), header.Size, attached, attached == 0, header.Version, "", header.Outdated})
		case !errors.Is(err, segment.ErrForeign):
			listing.Segments = append(listing.Segments, Entry{Name: f.Name(), Error: errors.Unwrap(err).Error()})
		}
	}
	return listing, nil
}

// WriteTable writes l for people to read.
func (l *Listing) WriteTable(w io.Writer) error {
	var p page
	if len(l.Segments) == 0 {
		p.line("No segments in " + l.Directory + ".")
	} else {
		p.row("NAME", "SIZE", "PROCESSES", "STATE")
	}
	for _, s := range l.Segments {
		switch state := liveness(s.Stale); {
		case s.Error != "":
			p.row(s.Name, "-", "-", s.Error)
		case s.outdated:
			state += fmt.Sprintf("; layout %d, which only its own release can read", s.Layout)
			fallthrough
		default:
			p.row(s.Name, size(s.Size), fmt.Sprint(s.Processes), state)
		}
	}
	if l.Unreadable != 0 {
		p.line(fmt.Sprintf("This user may not read %s there.", readout.Count(l.Unreadable, "other file")))
	}
	return p.writeTo(w)
}
