package park

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

// A ReadOnly is the backing of a set in a segment that is only being read. A primitive that
// is opened on it is placed and never started, and has nothing but its Figures.
type ReadOnly struct {
	*shared
	segment  *segment.Info
	living   [segment.MaxProcesses]segment.Process
	unopened []*segment.RegionInfo // of the set's primitives, in the segment's order
}

// noProcess is a read-only set's name for its process. No attachment has it.
const noProcess = segment.Process(2)

var errOnlyRead = errors.New("the segment is only being read")

// OpenReadOnly returns a backing for the set in region. It is good for as long as seg is.
func OpenReadOnly(seg *segment.Info, region *segment.RegionInfo) (*ReadOnly, error) {
	if !table.Fits[regionHead](region.Mem, 1) {
		return nil, errTooSmall
	}
	slots := int(table.Overlay[regionHead](region.Mem).slots.Load())
	if slots == 0 {
		return nil, errors.New("its first opener has not finished")
	}
	if checkSlots(slots) != nil || SetSize(slots) != len(region.Mem) {
		return nil, errs.Broken(fmt.Sprintf("a set of %d bytes claims %d slots", len(region.Mem), slots))
	}
	o := &ReadOnly{shared: new(shared), segment: seg}
	o.init(o, table.InSegment(slots), slots)
	o.set.name, o.set.self = region.Name, noProcess
	o.lay(region.Mem, o.place)
	for _, peer := range seg.Peers {
		if p := peer.Process; peer.State != segment.Dead {
			o.living[p.Index()] = p
		}
	}
	for _, other := range seg.Regions {
		if other.Set == region {
			o.unopened = append(o.unopened, other)
		}
	}
	return o, nil
}

var errTooSmall = errs.Broken("its region is too small for what it claims to be")

// Set returns what primitives are opened on.
func (o *ReadOnly) Set() *Set { return o.set }

// Each gives visit the region of each of the set's primitives to open. It leaves out
// those that an earlier one has opened as a part of itself.
func (o *ReadOnly) Each(visit func(*segment.RegionInfo)) {
	for len(o.unopened) != 0 {
		next := o.unopened[0]
		visit(next)
		if len(o.unopened) != 0 && o.unopened[0] == next {
			o.unopened = o.unopened[1:]
		}
	}
}

// open needs only a start of the region, so a group can be read without its item's type.
func (o *ReadOnly) open(name string, k kind.Kind, p Protocol) error {
	at := slices.IndexFunc(o.unopened, func(r *segment.RegionInfo) bool {
		return r.Name == name[:min(len(name), segment.MaxName)] && r.Kind.Family == k.Family && !r.OtherVersion
	})
	if at < 0 {
		return fmt.Errorf("its part %q has not been made", name)
	}
	mem := o.unopened[at].Mem
	if Size(int(o.capacity), p.Place) > len(mem) {
		return errTooSmall
	}
	o.unopened = slices.Delete(o.unopened, at, at+1)
	o.lay(mem, p.Place)
	return nil
}

func (o *ReadOnly) lend() (*Slot, error)                   { return nil, errOnlyRead }
func (o *ReadOnly) alive(p segment.Process) bool           { return p != 0 && o.living[p.Index()] == p }
func (o *ReadOnly) who(p segment.Process) segment.PeerInfo { return o.segment.Who(p) }
