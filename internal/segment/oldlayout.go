package segment

// What an upgrade must know of layouts 1 and 2, in which the embedder may have left data.
// Both begin with the commonHeader and a directory, and layout 2 ends with an annex. No other file
// knows these forms, and they must never change.

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
)

type oldHeader struct {
	commonHeader
	regions [maxRegions]oldEntry
}

type oldEntry struct{ key, size uint64 }

type oldAnnex struct {
	_       [cacheLine + 24*MaxProcesses]byte
	regions [maxRegions]oldEntry // the directory's second half
	shapes  [2 * maxRegions]uint64
	labels  [maxRegions]oldLabel
	_       [64 * MaxProcesses]byte
}

type oldLabel struct {
	written uint32
	kind    [124]byte
	_       uint64
	name    [120]byte
}

var oldHeaderSize, oldAnnexSize = table.SizeOf[oldHeader](), table.SizeOf[oldAnnex]()

// fromOldPreamble also returns the least size that such a segment has.
func fromOldPreamble(old preamble) (p preamble, least int) {
	p = preamble{Magic: old.Magic, Version: old.Version, Size: old.Size, WasLayout1: 1}
	if old.Version == 1 {
		return p, oldHeaderSize
	}
	upgradedSize := old.PlanAt // if it was once of layout 1
	p.Size, p.WasLayout1, p.Unfinished = cmp.Or(upgradedSize, old.Size), uint32(min(upgradedSize, 1)), old.Unfinished
	return p, oldHeaderSize + oldAnnexSize
}

// oldFamilies has the first word of each description in a label of layout 2.
var oldFamilies = map[string]kind.Family{
	"view": kind.View, "semaphore": kind.Semaphore, "set": kind.Set, "weighted": kind.Weighted, "lock": kind.Lock,
	"group": kind.Group, "proc": kind.Array, "pipeline": kind.Pipeline, "registry": kind.Registry,
	"position": kind.Queue, "watermark": kind.Watermark, "primary": kind.Primary,
}

func takeOldInventory(mem []byte, version uint64) inventory {
	head, annex, end := table.Overlay[oldHeader](mem), new(oldAnnex), len(mem)
	if version == 2 {
		end -= oldAnnexSize
		annex = table.Overlay[oldAnnex](mem[end:])
	}
	have, offset := inventory{room: end - oldHeaderSize, old: true}, oldHeaderSize
	originals := map[uint64]uint64{}
	for _, entry := range head.regions {
		originals[renamed(entry.key)] = entry.key
	}
	for i, entry := range slices.Concat(head.regions[:], annex.regions[:]) {
		if entry.size == 0 || entry.size > uint64(end-offset) {
			continue // unused, unfinished or voided
		}
		r, contents := planned{key: entry.key, shape: annex.shapes[i], from: uint64(offset)}, mem[offset:][:entry.size]
		offset += RoundUp(len(contents))
		d := descriptor{size: len(contents)}
		switch {
		case i < len(annex.labels) && annex.labels[i].written != 0:
			if d = annex.labels[i].explain(&r, d.size); d.family.OnSet() {
				r.key = cmp.Or(originals[r.key], r.key)
			}
		case d.size <= cacheLine || d.size%cacheLine != 0: // no set or primitive has such a size
			if r.shape == hash("semaphore") {
				r.shape = 0
			}
		case !slices.ContainsFunc(contents, func(b byte) bool { return b != 0 }):
			continue // whatever it is, the next to ask for it gets the same zeroes
		case r.shape != 0 || hasHeadOfLayout1(contents, head.departures()):
			d.standing, r.key = unclaimed, cmp.Or(originals[r.key], r.key)
			if version == 2 {
				have.leftover += RoundUp(d.size) // as a rule, its own upgrade had abandoned it
			}
		}
		if r.key != entry.key { // it has replaced that of layout 1, which would only fill the directory
			have.regions = slices.DeleteFunc(have.regions, func(earlier planned) bool {
				return earlier.key == r.key && unpack(earlier.descriptor).standing == unclaimed
			})
		}
		r.descriptor = d.pack()
		have.regions = append(have.regions, r)
	}
	return have
}

// renamed returns the key under which layout 2 put a primitive whose own was taken by one of
// layout 1. It carries the hash on over a suffix, since a label may have only part of the name.
func renamed(key uint64) uint64 {
	const fnvPrime = 1099511628211
	for _, b := range []byte(" (layout 2)") {
		key = (key ^ uint64(b)) * fnvPrime
	}
	return key
}

// explain gives r its label, and returns its descriptor. A set or a primitive gets version 0.
func (l *oldLabel) explain(r *planned, size int) descriptor {
	name, family, rest := getText(l.name[:]), kind.Bytes, ""
	if l.written == allWritten {
		var word string
		word, rest, _ = strings.Cut(getText(l.kind[:]), " ")
		family = oldFamilies[word]
	}
	if family.OnSet() {
		return descriptor{size: size, family: family}
	}
	if family == kind.Semaphore {
		r.shape = 0
	}
	r.written = uint64(l.written)
	putText(r.label.name[:], name)
	putText(r.label.typeName[:], strings.TrimPrefix(rest, "of "))
	return describe(family, size)
}

// hasHeadOfLayout1 looks for the head that layout 1 gave a set or a primitive: an odd
// hash, a count of departures, and zeroes to the end of a cache line. That directory
// has no names, so an embedder's region can pass too, which only costs room.
func hasHeadOfLayout1(region []byte, departures uint64) bool {
	hash, repaired := binary.NativeEndian.Uint64(region), binary.NativeEndian.Uint64(region[8:])
	return hash%2 == 1 && hash > math.MaxUint32 && repaired <= departures && slices.Max(region[16:cacheLine]) == 0
}

// keepOutOldProcesses fails if a process of an earlier layout is attached. It needs the gate,
// which keeps out those of layout 2. Layout 1 had none, so a lock keeps those out for as long
// as file is open, even one that read the version before it changed.
func keepOutOldProcesses(file *os.File, p preamble) (err error) {
	taken := int64(-1)
	for locked := p.WasLayout1 == 0; !locked && taken < 0 && err == nil; { // the lock in the way may go before it is found
		if locked, err = tryLockBytes(file, shared, oldLivenessBytes, MaxProcesses); err == nil && !locked {
			taken, err = findLock(file, shared, oldLivenessBytes, MaxProcesses)
		}
	}
	if p.Version == 2 && taken < 0 && err == nil {
		taken, err = findLock(file, shared, livenessBytes, MaxProcesses)
	}
	if err != nil || taken < 0 {
		return err
	}
	index := max(taken-oldLivenessBytes, 0)
	return withMapping(file, commonHeaderSize, func(mem []byte) error {
		return fmt.Errorf("%w: process %d is attached with version %d, and this program uses version %d; stop every process of the old build",
			ErrVersion, table.Overlay[commonHeader](mem).pids[index%MaxProcesses].Load(), 1+index/MaxProcesses, layoutVersion)
	})
}
