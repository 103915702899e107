package shm

import (
	"context"
	"io/fs"
	"os"

	"github.com/wakeup/wakeup/internal/segment"
)

// MaxSize is the largest Config.Size.
const MaxSize = segment.MaxSize

// Config describes a segment to create.
type Config struct {
	// Size is the room for regions, in bytes. Each region takes its size
	// rounded up to a multiple of 64. The segment's own header, about 450 KiB, comes on top.
	// For [Start] it can be zero, and the segment is then as large as the set-up needs.
	Size int
	// Mode is the file's permission bits, whatever the umask. Zero means 0600.
	Mode fs.FileMode
	// Fresh says that the segment is the live state of one service. If it exists
	// and nobody is attached, it starts again from zero with this Size and Mode,
	// whichever release left it. If anybody is attached, it is kept.
	Fresh bool
}

func face(s *segment.Segment, err error) (*Segment, error) { return (*Segment)(s), err }

// Create makes a new segment and attaches to it. A name with a slash is a
// path; any other names a file in /dev/shm. If the name is taken, by anything
// but a segment that cfg.Fresh discards, the error matches [fs.ErrExist].
func Create(name string, cfg Config) (*Segment, error) {
	return face(segment.Create(name, segment.Config(cfg)))
}

// Open attaches to the segment that [Create] made under name. If there is none
// the error matches [fs.ErrNotExist].
func Open(name string) (*Segment, error) {
	return face(segment.Open(name))
}

// OpenOrCreate attaches to the named segment, creating it if there is none.
// Processes that race all end up in the same one. An existing segment keeps
// its mode, and its size unless it is upgraded; but see Config.Fresh.
//
// If the name's last file was deleted while processes use it, other than by [Remove],
// this and [Create] fail with [ErrNameLost] until those have gone.
//
// In a directory such as /dev/shm, anyone can plant a file under the name. One that
// belongs to neither this user nor the directory's owner is refused with
// [fs.ErrPermission], unless cfg.Mode lets other users write.
func OpenOrCreate(name string, cfg Config) (*Segment, error) {
	return face(segment.OpenOrCreate(name, segment.Config(cfg)))
}

// Start is [OpenOrCreate], and then runs setUp, which opens what the process
// needs. If the attachment is [Segment.First], every other way of attaching waits
// until setUp returns, so work done under that test runs once, and nobody sees it
// half done. Such a setUp must therefore not wait for another attachment.
//
// If cfg.Size is zero, the segment grows to hold whatever the set-up of a First attachment opens. It
// grows at no other time, so have every process open everything there.
//
// If setUp fails, panics or dies, the attachment is closed, and a segment that it
// created counts as never made: the next starter creates it. ctx covers the wait for
// another process's setUp.
func Start(ctx context.Context, name string, cfg Config, setUp func(*Segment) error) (*Segment, error) {
	var run func(*segment.Segment) error
	if setUp != nil {
		run = func(s *segment.Segment) error { return setUp((*Segment)(s)) }
	}
	return face(segment.Start(ctx, name, segment.Config(cfg), run))
}

// CreateAnonymous makes a segment with size bytes for regions and no name. It
// vanishes with its last attachment or descriptor, so nothing can be left
// behind. Pass it to children with [Segment.File].
func CreateAnonymous(size int) (*Segment, error) {
	return face(segment.CreateAnonymous(size))
}

// Inherit attaches to the segment behind a descriptor from [Segment.File]. The
// caller still owns file, and may close it. It opens the file anew, so a named
// segment's mode must let this user read and write.
func Inherit(file *os.File) (*Segment, error) {
	return face(segment.Inherit(file))
}

// Remove deletes a segment's name, whatever its layout version. Attached
// processes carry on, and another segment may be created beside them. A file
// that holds something else is left alone, with [ErrNotSegment]. A name that was
// deleted in some other way is for [Segment.Remove] to free.
func Remove(name string) error {
	return segment.Remove(name)
}
