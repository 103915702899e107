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
	Sources []observe.Figures // of the sets and primitives, in the order of their regions
}

// A Region has a Name that is valid UTF-8, and no other's unless it is empty.
type Region struct {
	Name, Set    string
	Kind         kind.Kind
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
	defer remember(seg)()
	found := map[*segment.RegionInfo]observe.Figures{}
	for _, region := range seg.Regions {
		switch family := region.Kind.Family; {
		case region.OtherVersion:
		case family == kind.Set:
			readSet(seg, region, found)
		case family == kind.Semaphore:
			if s, err := sema.SemaphoreAt(region.Mem); err == nil {
				found[region] = observe.Figures{Present: &observe.Present{Waiters: region.Waiters, Tokens: observe.Tokens(s)}}
			}
		}
	}
	s, names := &Segment{HeaderInfo: seg.HeaderInfo}, distinctNames(seg.Regions)
	for _, region := range seg.Regions {
		r := Region{Name: names[region], Kind: region.Kind, OtherVersion: region.OtherVersion, Set: names[region.Set], Size: len(region.Mem)}
		r.Kind.Type = ended(r.Kind.Type, segment.MaxType)
		s.Regions = append(s.Regions, r)
		if f, ok := found[region]; ok {
			f.Present.Name, f.Present.Kind, f.Present.Set, f.Present.Who = r.Name, r.Kind, r.Set, seg.Who
			s.Sources = append(s.Sources, f)
		}
	}
	return s
}

// remember has seg.Who give one answer for each process, and after forget read nothing.
func remember(seg *segment.Info) (forget func()) {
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
			found[region] = observe.Figures{Present: &observe.Present{Broken: err.Error()}}
		}
	}
	home, err := park.OpenReadOnly(seg, region)
	if err != nil {
		note(region, nil, err)
		return
	}
	set := (*sema.Set)(home.Set())
	note(region, set, nil)
	home.Each(func(region *segment.RegionInfo) {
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
		name := ended(region.Name, segment.MaxName)
		for taken[name] || name == "" && region.Kind.Family != kind.Bytes {
			name = fmt.Sprintf("%s#%d", name, i)
		}
		names[region], taken[name] = name, name != ""
	}
	return names
}

// ended marks a text that may have been cut.
func ended(text string, limit int) string {
	if len(text) == limit {
		return strings.ToValidUTF8(text, "") + "..."
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
