package segment

// This file is what a segment says of itself, to a process that only reads it.

import (
	"errors"

	"github.com/wakeup/wakeup/internal/kind"
)

// A Label is what an opener says of a region.
type Label struct {
	Name  string
	Kind  kind.Kind
	Set   string // the name of its set, if it is a set or a primitive on one
	Slots uint32 // of that set
}

// How many bytes of a Label are kept.
const (
	MaxName = 119
	MaxType = 119
)

// A RegionInfo has an empty Name if nobody has opened it with this layout.
type RegionInfo struct {
	Name         string
	Kind         kind.Kind
	OtherVersion bool // this build cannot read its contents
	Set          *RegionInfo
	Mem          []byte          // read-only, and may change or fault at any time
	Waiters      map[Process]int // a semaphore's
}

// An Info describes a segment that is being read.
type Info struct {
	HeaderInfo
	Regions []*RegionInfo // none if it is outdated

	// Who describes any process. It reads the segment, like a RegionInfo's Mem.
	Who func(Process) PeerInfo
}

// A HeaderInfo is as a segment's was at about one moment.
type HeaderInfo struct {
	Version    int // of its layout
	Outdated   bool
	Unfinished bool // its creator has not finished setting it up
	NameLost   bool // it was deleted, or the path that it was opened by names another
	Size, Free int  // of the file, and of its room for regions
	Deaths     uint64
	LastDeaths []Death
	Peers      []PeerInfo // those not yet known to have left, by index
}

// Stopped counts the peers that are stopped or frozen.
func (h *HeaderInfo) Stopped() (n int) {
	for _, p := range h.Peers {
		if p.State.isHalted() {
			n++
		}
	}
	return n
}

// Attached counts the peers that are not dead.
func (h *HeaderInfo) Attached() (n int) {
	for _, p := range h.Peers {
		if p.State != Dead {
			n++
		}
	}
	return n
}

// ErrForeign is matched by Read's error for a file that does not begin as a segment does.
var ErrForeign = errors.New("foreign")
