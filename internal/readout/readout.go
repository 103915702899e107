// Package readout reads the figures of everything in a segment without attaching to it, and
// formats them. It opens each primitive as a user would, but on a park.ReadOnly set, so the
// same Figures method serves a reader inside the service and one outside it.
package readout

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A Segment is all that was read. It refers to no shared memory.
type Segment struct {
	segment.HeaderInfo
	Regions []Region
}

// A Region has a Kind, and a Name that is valid UTF-8 and, unless it is empty, no other's.
type Region struct {
	observe.Figures
	HasFigures   bool // it is a set or a primitive, and the rest of its Figures could be read
	OtherVersion bool
	Size         int
}

// Read fails with shm.ErrVersion for a segment of another layout.
func Read(file *os.File) (s *Segment, err error) {
	err = segment.Read(file, func(seg *segment.Info) error {
		if seg.Outdated {
			return fmt.Errorf("%w: it has version %d, which only its own release can read, and %s attached. "+
				"It can be inspected once its service has been rebuilt with this release and restarted", shm.ErrVersion, seg.Version, Count(seg.Attached(), "process"))
		}
		s = read(seg)
		return nil
	})
	return s, err
}

func read(seg *segment.Info) *Segment {
	defer cacheWho(seg)()
	found := map[*segment.RegionInfo]observe.Figures{}
	for _, region := range seg.Regions {
		switch family := region.Kind.Family; {
		case region.OtherVersion:
		case family == kind.Set:
			readSet(seg, region, found)
		case family == kind.Semaphore:
			if s, err := sema.SemaphoreAt(region.Mem); err == nil {
				tokens := observe.Read(s).Tokens() // now, while it is mapped
				found[region] = observe.Figures{Waiters: region.Waiters, Tokens: func() int { return tokens }}
			}
		}
	}
	s, names := &Segment{HeaderInfo: seg.HeaderInfo}, distinctNames(seg.Regions)
	for _, region := range seg.Regions {
		r := Region{OtherVersion: region.OtherVersion, Size: len(region.Mem)}
		r.Figures, r.HasFigures = found[region]
		r.Name, r.Set, r.Kind, r.Who = names[region], names[region.Set], region.Kind, seg.Who
		r.Kind.Type = validText(r.Kind.Type, segment.MaxType)
		s.Regions = append(s.Regions, r)
	}
	return s
}

// cacheWho has seg.Who give one answer for each process. After detach it reads no shared
// memory, and takes any process that it has not been asked about for dead.
func cacheWho(seg *segment.Info) (detach func()) {
	who, known := seg.Who, map[segment.Process]segment.PeerInfo{}
	for _, peer := range seg.Peers {
		known[peer.Process] = peer
	}
	seg.Who = func(p segment.Process) segment.PeerInfo {
		peer, ok := known[p]
		if !ok {
			peer = who(p)
			known[p] = peer
		}
		return peer
	}
	return func() {
		who = func(p segment.Process) segment.PeerInfo { return segment.PeerInfo{Process: p, State: segment.Dead} }
	}
}

// readSet passes over what its first opener has not finished making.
func readSet(seg *segment.Info, region *segment.RegionInfo, found map[*segment.RegionInfo]observe.Figures) {
	note := func(region *segment.RegionInfo, source observe.Source, err error) {
		if err == nil {
			found[region] = observe.Read(source)
		} else if errors.Is(err, errs.ErrBroken) {
			found[region] = observe.Figures{Broken: err.Error()}
		}
	}
	backing, err := park.OpenReadOnly(seg, region)
	if err != nil {
		note(region, nil, err)
		return
	}
	set := (*sema.Set)(backing.Set())
	note(region, set, nil)
	backing.Each(func(region *segment.RegionInfo) {
		if !region.OtherVersion {
			source, err := open(set, region.Name, region.Kind)
			note(region, source, err)
		}
	})
}

// distinctNames makes them fit to be metric labels, whatever was cut or damaged.
func distinctNames(regions []*segment.RegionInfo) map[*segment.RegionInfo]string {
	names, taken := map[*segment.RegionInfo]string{}, map[string]bool{}
	for i, region := range regions {
		name := validText(region.Name, segment.MaxName)
		for taken[name] || name == "" && region.Kind.Family != kind.Bytes {
			name = fmt.Sprintf("%s#%d", name, i)
		}
		names[region], taken[name] = name, name != ""
	}
	return names
}

// validText makes text valid UTF-8, and marks it if it may have been cut.
func validText(text string, limit int) string {
	if len(text) == limit {
		return strings.ToValidUTF8(text, "") + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
