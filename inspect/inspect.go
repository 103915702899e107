// Package inspect says who waits, on what, and who holds it: for a whole segment, from any
// process that may read its file, or for one primitive of this process.
//
// Reading a segment does not attach to it, write to it or take any lock, so it cannot harm
// or hold up a service, however stuck that is. Nor is it one instant's picture: a count
// can be off by the callers that moved meanwhile. Damaged contents give a wrong or
// partial report, or an error, and never a fault. Under the race detector, each reading
// copies the whole segment.
//
// # Ages
//
// An uncontended hold does not read the clock. Its age counts from when it was first
// noticed, so it is a lower bound. In a segment that is within about a second of the
// truth. In ordinary memory a hold is noticed by [Of], and in some primitives by a caller that has
// to wait for it. Ages follow the wall clock. docs/wakestat.md has the rest.
package inspect

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/readout"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/wake"
)

// Read reports on the segment with that name or path, as [shm.Open] takes them. It follows
// links, so /proc/PID/fd/N reaches a segment that is anonymous. If the name's own file is missing or
// stale, and processes still use one that has lost that name, it reports on theirs; or fails
// with [shm.ErrNameLost] if /proc does not let this user reach it.
//
// It fails with [shm.ErrNotSegment] for a file that is foreign or truncated, with
// [shm.ErrVersion] for another release's layout, and otherwise as opening a file does.
func Read(name string) (*Report, error) {
	file, err := segment.OpenInUse(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadFile(file)
}

// ReadFile is [Read] for a descriptor, such as one from [shm.Segment.File].
func ReadFile(file *os.File) (*Report, error) {
	if file == nil {
		return nil, fmt.Errorf("inspect: nil file: %w", fs.ErrInvalid)
	}
	seg, err := readout.Read(file)
	if err != nil {
		return nil, err
	}
	r := &Report{
		Path: file.Name(), Stale: seg.Attached() == 0, NameLost: seg.NameLost, Size: seg.Size, Free: seg.Free, Deaths: seg.Deaths,
		LastDeaths: []Death{}, Processes: []Attachment{}, Regions: []Region{}, Primitives: []Primitive{},
	}
	backends := map[segment.Process]wake.Status{}
	for _, region := range seg.Regions {
		shape := region.Kind.Shape()
		if region.OtherVersion {
			shape = "another build's version, which this one cannot read"
		}
		r.Regions = append(r.Regions, Region{Name: region.Name, Kind: region.Kind.Family.String(), Shape: shape, Set: region.Set, Size: region.Size})
		if region.HasFigures {
			r.Primitives = append(r.Primitives, primitiveOf(region.Figures))
		}
		if region.Kernel != nil {
			maps.Copy(backends, region.Kernel.Live)
		}
	}
	for _, peer := range seg.Peers {
		a := Attachment{Process: processOf(peer), Silence: peer.Silence}
		if status, ok := backends[peer.Process]; ok {
			if a.Backend = status.Kind.String(); status.Reason != wake.ReasonNone {
				a.Fallback = status.Reason.String()
			}
		}
		r.Processes = append(r.Processes, a)
	}
	for _, d := range seg.LastDeaths {
		r.LastDeaths = append(r.LastDeaths, Death{processOf(segment.PeerInfo{Identity: d.Identity, State: segment.Dead}), d.LastRan, d.Noticed})
	}
	r.Verdicts = r.verdicts(seg.Unfinished)
	return r, nil
}

// A Source is a *sema.Set or any primitive. It is the same type as metrics.Source.
type Source = interface{ observed }

type observed = observe.Source

// Of reports on a set or a primitive of this process, in ordinary memory or in a segment. It
// takes no lock that the primitive's callers use. Once the set is closed, it returns
// the zero Primitive. A sema.Semaphore reports only this process's waiters.
func Of(source Source) Primitive {
	f := observe.Read(source)
	if f.Kind == (kind.Kind{}) {
		return Primitive{}
	}
	return primitiveOf(f)
}

func processOf(peer segment.PeerInfo) Process {
	return Process{PID: peer.PID, Name: peer.Name, State: State(peer.State), Foreign: peer.IsForeign()}
}

// primitiveOf puts figures in their public form, in which each process is described in full.
func primitiveOf(f observe.Figures) Primitive {
	who := func(p segment.Process) Process { return processOf(f.Who(p)) }
	p := Primitive{
		Name: f.Name, Kind: f.Kind.Family.String(), Set: f.Set, Waiters: f.WaiterCount(), Capacity: f.Capacity, Taken: f.Taken,
		Rule: f.Rule, Needed: f.Needed, InDoubt: f.InDoubt, Broken: f.Broken, Closed: f.Closed,
	}
	if of := f.Pipeline; of != nil {
		p.Blocked, p.Unreaped, p.Draining = of.Blocked, of.Unreaped, of.Draining
	}
	if of := f.Failures; of != nil {
		p.Failed, p.Failing = of.Items, (*Failure)(of.Recent)
	}
	for process, n := range f.Waiters {
		p.Waiting = append(p.Waiting, Waiting{who(process), n})
	}
	slices.SortFunc(p.Waiting, func(a, b Waiting) int { return cmp.Or(b.Count-a.Count, a.PID-b.PID) })
	for _, hold := range f.Holds {
		p.Holders = append(p.Holders, Holder{who(hold.Process), Role(hold.Role), hold.Count, hold.Age})
	}
	for _, level := range f.Levels {
		p.Positions = append(p.Positions, Position{level.Name, level.Released, level.Depth, level.Lag, level.Stalled})
	}
	for _, s := range f.Standbys {
		p.Standbys = append(p.Standbys, Standby{s.Name, s.SyncState, who(s.Sender), s.Write, s.Flush, s.Apply})
	}
	if t := f.Oldest; t != nil && t.ID|t.Xmin != 0 {
		p.Oldest = &Transaction{who(t.Process), t.ID, t.Xmin, t.Age}
	}
	if f.Tokens != nil {
		p.Tokens = f.Tokens()
	}
	p.Verdict = p.verdict(f.OutOfSlots())
	return p
}
