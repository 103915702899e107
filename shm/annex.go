package shm

import (
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/overlay"
)

// The annex is the rest of the header, and ends the file. The header itself cannot
// grow, since an upgrade leaves every region where it is. Zero is its initial state.
type annex struct {
	prompted atomic.Uint64 // the departures that attachments were last prompted for
	seats    [lookouts]atomic.Uint64
	_        [cacheLine - 8 - 8*lookouts]byte

	listeners [MaxProcesses]listener
	regions   [maxRegions]regionEntry       // the directory's second half, for an upgraded segment
	shapes    [2 * maxRegions]atomic.Uint64 // what each region was first taken for, or 0

	labels    [maxRegions]label
	presences [MaxProcesses]presence
}

var annexSize = overlay.Size[annex]()

// fileSize returns the size of a segment with that much room for regions.
func fileSize(room int) uint64 { return uint64(headerSize + roundUp(room) + annexSize) }
