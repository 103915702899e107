package shm

// A segment of layout 1 is moved to this one in place, by whoever first finds it
// with no old process attached. The two headers agree, so every region stays
// where it is, the embedder's and the semaphores' with it. The sets and
// primitives start anew, in room added at the end of the file.
//
// Nothing that layout 1 reads is changed until the last step, which writes the
// version. A death before that leaves a whole old segment.

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/pause"
)

const oldVersion = 1

// An upgrade follows the identity. It is zero in a segment made with this layout.
type upgrade struct {
	Size    uint64 // of the whole file, in place of the identity's
	Regions uint64 // how many directory entries the old layout had made
}

// upgradeFile needs the gate to itself. room is what the caller would give a new
// segment, or 0.
func upgradeFile(file *os.File, room int) error {
	if err := keepOutOldProcesses(file); err != nil {
		return err
	}
	pause.At("segment.upgrade.locked")
	old, err := readPreamble(file)
	if err != nil {
		return err
	}
	mem, err := mapFile(file, int(old.Size))
	if err != nil {
		return err
	}
	defer unmap(mem)
	plan := planUpgrade(mem, room)
	if err := reserve(file, int64(plan.Size)); err != nil {
		return fmt.Errorf("reserve %d bytes to move it from layout version %d: %w", plan.Size, oldVersion, err)
	}
	pause.At("segment.upgrade.reserved")
	overlay.Value[header](mem).Upgrade = plan
	pause.At("segment.upgrade.planned")
	_, err = file.WriteAt(binary.NativeEndian.AppendUint64(nil, layoutVersion), int64(len(magic)))
	pause.At("segment.upgrade.done")
	return err
}

// planUpgrade leaves room for all that would have fitted in the old segment.
func planUpgrade(mem []byte, room int) upgrade {
	head, free := overlay.Value[header](mem), mem[headerSize:]
	var last []byte
	var entries, abandoned, growth int
	abandon := func(region []byte) {
		abandoned += len(region)
		growth += len(region)/32 + 1024 // at most a bitmap and a few cache lines
	}
	for ; entries < maxRegions && head.regions[entries].key.Load() != 0; entries++ {
		size := head.regions[entries].size.Load()
		if size == 0 || size > uint64(len(free)) {
			continue // unfinished or voided
		}
		last, free = free[:size], free[min(roundUp(int(size)), len(free)):]
		if mayBePrimitive(last, head.departures()) {
			abandon(last)
		}
	}
	if hasPrimitivesSize(last) && slices.Max(last) == 0 {
		abandon(last) // its opener may have died before writing the head
	}
	growth += len(free) / 7 // for primitives not yet opened; the smallest grows by 2/15
	room = max(room, len(mem)-headerSize+growth) + abandoned
	return upgrade{Size: fileSize(room), Regions: uint64(entries)}
}

func hasPrimitivesSize(region []byte) bool {
	return len(region) > cacheLine && len(region)%cacheLine == 0
}

// mayBePrimitive looks for the head that layout 1 gave a set or a primitive: an odd
// hash, a count of departures, and zeroes to the end of a cache line. The directory
// has no names, so an embedder's region can pass too, which only costs room.
func mayBePrimitive(region []byte, departures uint64) bool {
	if !hasPrimitivesSize(region) {
		return false
	}
	hash, repaired := binary.NativeEndian.Uint64(region), binary.NativeEndian.Uint64(region[8:])
	return hash%2 == 1 && hash > math.MaxUint32 && repaired <= departures && slices.Max(region[16:cacheLine]) == 0
}

// keepOutOldProcesses fails if a process of layout 1 is attached. Otherwise none
// can attach while file is open, even one that read the version before it changed.
func keepOutOldProcesses(file *os.File) error {
	taken := int64(-1)
	for taken < 0 { // the lock in the way may go before it is found
		locked, err := tryLockBytes(file, shared, oldLivenessBytes, MaxProcesses)
		if err != nil || locked {
			return err
		}
		if taken, err = findLock(file, shared, oldLivenessBytes, MaxProcesses); err != nil {
			return err
		}
	}
	mem, err := mapFile(file, headerSize)
	if err != nil {
		return err
	}
	defer unmap(mem)
	pid := overlay.Value[header](mem).pids[max(taken-oldLivenessBytes, 0)].Load()
	return fmt.Errorf("%w: process %d is attached with version %d, and this program uses version %d; stop every process of the old build",
		ErrVersion, pid, oldVersion, layoutVersion)
}

// RegionFor gives a set or a primitive its own name, unless layout 1 had used it.
func (s attachment) RegionFor(name string) string {
	for i := range min(s.head.Upgrade.Regions, maxRegions) {
		if s.head.regions[i].key.Load() == hash(name) {
			return fmt.Sprintf("%s (layout %d)", name, layoutVersion)
		}
	}
	return name
}
