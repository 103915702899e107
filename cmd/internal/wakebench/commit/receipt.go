//go:build linux

package commit

import "fmt"

// A receipt is the leader's word to one client: how many of its commits have
// been flushed, and when the release of the last began. Both wrap.
//
// The leader writes it between the flush and the acknowledgement, and the
// client reads it on waking, so one comparison shows that a commit was
// acknowledged once and not early. Receipts are dense, and use plain loads and
// stores: a sound transport orders them.
type receipt uint64

const countBits = 16 // leaves the time 48 bits, or 78 hours

func (r receipt) flushed() uint16 { return uint16(r) }

// next returns the receipt for one more commit.
func (r receipt) next(releasedAt int64) receipt {
	return receipt(releasedAt)<<countBits | receipt(r.flushed()+1)
}

func (r receipt) sinceRelease(now int64) int64 {
	return (now<<countBits - int64(r&^(1<<countBits-1))) >> countBits
}

// mismatch explains a receipt that is not for the given commit.
func (r receipt) mismatch(commit uint64) error {
	if int16(r.flushed()-uint16(commit)) < 0 {
		return fmt.Errorf("early wake: commit %d was acknowledged before its flush", commit)
	}
	return fmt.Errorf("commit %d was flushed more than once", commit)
}
