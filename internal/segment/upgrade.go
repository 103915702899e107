package segment

// An upgrade drops the sets and primitives that this build cannot use, and packs the other
// regions behind a header of this layout. It works in place, so it needs no room for a copy
// of the embedder's data. One path serves an earlier layout and a primitive of another version.
//
//  1. Write a plan past the end of the file: each region that stays, and where it lies.
//  2. Commit, by writing a preamble that points to the plan. Until then the segment is as
//     it was, and the build that left it can still have it.
//  3. Move the regions, in pieces that do not overlap their own source, and count each piece
//     in the preamble. A piece can thus be moved twice.
//  4. Write the directory from the plan, zero the free room, and forget the plan.
//
// Whoever passes the gate and finds a plan carries on from step 3.

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
)

// A planned region is one of an inventory, or of a plan.
type planned struct {
	key, descriptor, shape uint64
	from                   uint64 // its offset before the upgrade
	written                uint64 // of its label
	label                  labelText
}

// An inventory is what a segment of any layout holds.
type inventory struct {
	regions  []planned // by rising offset
	room     int
	leftover int  // the part of room that an earlier upgrade has added
	old      bool // it has an earlier layout

	// unused has the offsets of the primitives that have yet to succeed what they replaced.
	unused map[uint64]bool
}

// upgrade returns the preamble of a segment that needs none.
func upgrade(file *os.File, p preamble, room int) (_ preamble, err error) {
	if p.PlanAt != 0 {
		if p, err = followPlan(file, p); err != nil {
			return p, err
		}
	}
	var have inventory
	err = withMapping(file, int(p.Size), func(mem []byte) error {
		if p.Version == layoutVersion {
			have = takeInventory(mem)
		} else {
			have = takeOldInventory(mem, p.Version)
		}
		return nil
	})
	if plan := have.survivors(); err == nil && (have.old || !slices.Equal(plan, have.regions)) {
		if p, err = commitPlan(file, p, plan, have.roomFor(plan, room)); err == nil {
			p, err = followPlan(file, p)
		}
	}
	if err != nil {
		return p, err
	}
	if size, _ := regularSize(file); uint64(size) > p.Size {
		_ = file.Truncate(int64(p.Size)) // an anonymous segment cannot shrink, and keeps its plan
	}
	return p, nil
}

func takeInventory(mem []byte) inventory {
	head := table.Overlay[header](mem)
	have := inventory{room: len(mem) - headerSize, unused: map[uint64]bool{}}
	for r := range head.allRegions(len(mem)) {
		if r.standing == inUse && r.family.OnSet() && table.Fits[Head](r.in(mem), 1) {
			have.unused[uint64(r.offset)] = !table.Overlay[Head](r.in(mem)).Succeeded.Load()
		}
		l := head.labelOf(r.index)
		have.regions = append(have.regions, planned{
			r.entry.key.Load(), r.pack(), r.entry.shape.Load(), uint64(r.offset), uint64(l.written.Load()), l.labelText,
		})
	}
	have.leftover = bytesOf(have.regions, replaced) + bytesOf(have.regions, unclaimed)
	return have
}

// survivors returns the regions that stay. Of a primitive that outlives a run and is of
// another version, the start stays, for its successor to read.
func (inv inventory) survivors() (plan []planned) {
	// A primitive names slots and sessions of its set, so it cannot outlast that.
	setsGo := slices.ContainsFunc(inv.regions, func(r planned) bool {
		d := unpack(r.descriptor)
		return d.family == kind.Set && d.standing == inUse && !d.isCurrent()
	})
	for _, r := range inv.regions {
		d := unpack(r.descriptor)
		if d.family.Known() && d.family.OnSet() && (setsGo || !d.isCurrent()) {
			if d.family.PerRun() || d.family == kind.Set || inv.unused[r.from] {
				continue
			}
			d = descriptor{size: min(d.size, predecessorSize), standing: replaced, family: d.family}
			plan = slices.DeleteFunc(plan, func(earlier planned) bool {
				return earlier.key == r.key && unpack(earlier.descriptor).standing != inUse
			})
			r = planned{key: r.key, descriptor: d.pack(), from: r.from}
		}
		plan = append(plan, r)
	}
	return plan
}

// roomFor returns the room that a segment needs after plan: what its users have asked for,
// and what the upgrade leaves over.
func (inv inventory) roomFor(plan []planned, wanted int) int {
	asked, kept := inv.room-inv.leftover, bytesOf(plan, inUse)
	// This caller does not say what its build needs, which may be more for each primitive.
	if wanted < asked/2 && (inv.old || kept != bytesOf(inv.regions, inUse)) {
		asked += max(asked-kept, 0) / 2
	}
	return max(asked, wanted, kept) + bytesOf(plan, replaced) + bytesOf(plan, unclaimed)
}

func bytesOf(regions []planned, of standing) (n int) {
	for _, r := range regions {
		if d := unpack(r.descriptor); d.standing == of {
			n += RoundUp(d.size)
		}
	}
	return n
}

var plannedSize = table.SizeOf[planned]()

func commitPlan(file *os.File, old preamble, plan []planned, room int) (preamble, error) {
	p := newPreamble(room)
	p.PlanAt, p.Planned, p.WasLayout1 = max(old.Size, p.Size), uint64(len(plan)), old.WasLayout1
	end := int(p.PlanAt) + len(plan)*plannedSize
	if err := reserve(file, 0, int64(end)); err != nil {
		return p, fmt.Errorf("reserve %d bytes to upgrade it: %w", end, err)
	}
	hook.At("segment.upgrade.reserved")
	return p, withMapping(file, end, func(mem []byte) error {
		copy(table.OverlaySlice[planned](mem[p.PlanAt:], len(plan)), plan)
		hook.At("segment.upgrade.planned")
		return p.write(file)
	})
}

var errPlan = errs.Broken("the plan of its upgrade is damaged")

func followPlan(file *os.File, p preamble) (preamble, error) {
	hook.At("segment.upgrade.committed")
	size, err := regularSize(file)
	if err != nil {
		return p, err
	}
	if p.Planned > 2*maxRegions || p.PlanAt < p.Size || p.PlanAt%cacheLine != 0 || p.PlanAt > uint64(size) || p.Planned*uint64(plannedSize) > uint64(size)-p.PlanAt {
		return p, errPlan
	}
	err = withMapping(file, int(size), func(mem []byte) error {
		plan := table.OverlaySlice[planned](mem[p.PlanAt:], int(p.Planned))
		moves, end := movesOf(plan)
		if end > int(p.Size) || slices.ContainsFunc(moves, func(m move) bool { return m.from < commonHeaderSize || m.from > int(p.PlanAt)-m.size }) {
			return errPlan
		}
		moveAll(mem, moves, &table.Overlay[preamble](mem).Moved)
		clear(mem[commonHeaderSize:headerSize])
		clear(mem[end:p.Size])
		hook.At("segment.upgrade.cleared")
		table.Overlay[header](mem).list(plan)
		return nil
	})
	if err != nil {
		return p, err
	}
	hook.At("segment.upgrade.listed")
	p.PlanAt, p.Planned, p.Moved = 0, 0, 0
	err = p.write(file)
	hook.At("segment.upgrade.done")
	return p, err
}

type move struct{ from, to, size int }

// movesOf returns the moves in an order in which none overwrites a later one's source, and
// where the last region ends. Packing only closes gaps, so those that go up, behind a header
// that has grown, all come before those that go down.
func movesOf(plan []planned) (moves []move, end int) {
	end, up := headerSize, 0
	for _, r := range plan {
		m := move{int(r.from), end, RoundUp(unpack(r.descriptor).size)}
		if end += m.size; m.to > m.from {
			up++
		}
		moves = append(moves, m)
	}
	slices.Reverse(moves[:up])
	return moves, end
}

func moveAll(mem []byte, moves []move, moved *uint64) {
	var passed uint64
	for _, m := range moves {
		distance := max(m.to-m.from, m.from-m.to)
		for done := 0; distance != 0 && done < m.size; done += distance {
			n := min(distance, m.size-done)
			if passed += uint64(n); passed <= *moved {
				continue
			}
			at := done
			if m.to > m.from {
				at = m.size - done - n
			}
			copy(mem[m.to+at:][:n], mem[m.from+at:])
			hook.At("segment.upgrade.copied")
			atomic.StoreUint64(moved, passed)
			hook.At("segment.upgrade.counted")
		}
	}
}

func (h *header) list(plan []planned) {
	for i, r := range plan {
		entry, l := &h.regions[i], h.labelOf(i)
		entry.key.Store(r.key)
		entry.descriptor.Store(r.descriptor)
		entry.shape.Store(r.shape)
		l.labelText = r.label
		l.written.Store(uint32(r.written))
		if unpack(r.descriptor).standing != inUse {
			h.leftover++
		}
	}
}
