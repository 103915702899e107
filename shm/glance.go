package shm

// Reading a segment from outside. The mapping is read-only, and no lock is taken, so
// nothing here can harm or hold up a process that is attached. In return the contents
// may change, or be truncated, at any instruction.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/wakeup/wakeup/internal/glance"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/overlay"
	"github.com/wakeup/wakeup/internal/race"
)

func init() { glance.Open, glance.Read = openToGlance, glanceAt }

func openToGlance(name string) (*os.File, error) {
	path, err := resolve(name)
	if err != nil {
		return nil, fail("read", name, err)
	}
	file, err := openToRead(path)
	if errors.Is(err, fs.ErrNotExist) && path == defaultDir+name && exists(name) {
		err = fmt.Errorf("%w; for the file in this directory, write %q", err, "./"+name)
	}
	return file, fail("read", path, err)
}

var errShrank = fmt.Errorf("%w: it was truncated while it was read", ErrNotSegment)

// glanceAt looks again after a fault, since a start with Fresh truncates the file.
func glanceAt(file *os.File, visit func(*glance.Segment) error) error {
	err := errShrank
	for tries := 0; tries < 3 && errors.Is(err, errShrank); tries++ {
		err = glanceOnce(file, visit)
	}
	return fail("read", file.Name(), err)
}

func glanceOnce(file *os.File, visit func(*glance.Segment) error) (err error) {
	p, err := readPreamble(file)
	if errors.Is(err, errUnfinished) && p.Size >= uint64(headerSize) && p.Size%cacheLine == 0 {
		if have, _ := regularSize(file); p.Size <= uint64(have) {
			err = nil // a set-up that hangs is worth seeing
		}
	}
	if err != nil {
		return err
	}
	if p.PlanAt != 0 {
		return fmt.Errorf("%w: it is being upgraded; if that was cut short, the next start finishes it", ErrVersion)
	}
	mem, err := mapToRead(file, int(p.Size))
	if err != nil {
		return err
	}
	defer unmap(mem)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch value := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = errShrank
		default:
			panic(value)
		}
	}()
	if race.Enabled { // The detector does each atomic on a stack where a fault is fatal.
		mem = bytes.Clone(mem)
	}

	r := roster{file: file, roll: overlay.Value[roll](mem), version: p.Version}
	seg := &glance.Segment{Header: glance.Header{
		Version: int(p.Version), Outdated: p.Version != layoutVersion, NameLost: hasLostName(file), Size: len(mem), Deaths: r.roll.deaths.Load(),
	}}
	if !seg.Outdated {
		r.head, seg.Unfinished = overlay.Value[header](mem), p.Unfinished != 0
	}
	seg.Who = r.who
	for process := range r.roll.attachedFrom(0) {
		seg.Peers = append(seg.Peers, r.who(glance.Process(process)))
	}
	if !seg.Outdated {
		r.listRegions(seg, mem)
	}
	return visit(seg)
}

// hasLostName follows links, as openToRead does. An inherited file has no path, and one
// through /proc goes with its process.
func hasLostName(file *os.File) bool {
	if named, err := hasName(file, ""); err == nil && !named {
		return true
	}
	ours, _ := file.Stat() // what fails is not the same
	named, err := os.Stat(file.Name())
	hasPath := filepath.IsAbs(file.Name()) && !strings.HasPrefix(file.Name(), "/proc/") && !isAnonymous(file)
	return hasPath && (errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(ours, named))
}

// A roster reads what a header says.
type roster struct {
	file    *os.File
	version uint64
	roll    *roll
	head    *header // nil in an earlier layout
	self    Process // whose lock file cannot see
}

// Who describes a process, alive or not.
func (s attachment) Who(p glance.Process) glance.Peer {
	return roster{s.file, layoutVersion, &s.head.roll, s.head, s.self}.who(p)
}

func (r roster) who(process glance.Process) glance.Peer {
	p, peer := Process(process), glance.Peer{Process: process, State: glance.Dead}
	entry, lock := &r.roll.processes[p.Index()], livenessByte(p.Index())
	if latest := Process(entry.Load()); !p.attached() || latest != p && latest != p+attachedBit {
		return peer // another has had its index since
	}
	peer.PID = int(r.roll.pids[p.Index()].Load())
	var overdue time.Duration
	if r.version == 1 {
		lock = oldLivenessBytes + int64(p.Index())
	}
	if r.head != nil {
		said := &r.head.presences[p.Index()]
		peer.Name, peer.Namespace = getText(said.name[:]), said.namespace
		if polled := said.polled.Load(); polled > 0 {
			overdue = max(time.Since(time.Unix(0, polled))-period, 0)
		}
	}
	if (p == r.self || !bytesAreUnlocked(r.file, lock, 1)) && Process(entry.Load()) == p {
		peer.State = glance.Judge(peer.Identity, overdue)
	}
	if peer.State != glance.Alive {
		peer.Silence = overdue
	}
	return peer
}

func (r roster) listRegions(seg *glance.Segment, mem []byte) {
	byKey, byIndex := map[uint64]*glance.Region{}, map[int]*glance.Region{}
	seg.Free = len(mem) - headerSize
	for found := range r.head.allRegions(len(mem)) {
		region, label := &glance.Region{Mem: found.in(mem), Waiters: map[glance.Process]int{}}, r.head.labelOf(found.index)
		seg.Free -= roundUp(found.size)
		switch label.written.Load() {
		case allWritten:
			region.Kind = kind.Kind{Family: found.family, Limits: label.limits, Type: getText(label.typeName[:])}
			region.Set, region.OtherVersion = byKey[label.set], !found.isCurrent()
			fallthrough
		case nameWritten:
			region.Name = getText(label.name[:])
		}
		byKey[found.entry.key.Load()], byIndex[found.index] = region, region
		seg.Regions = append(seg.Regions, region)
	}
	for _, peer := range seg.Peers {
		entries := &r.head.presences[Process(peer.Process).Index()].semaphores
		for i := range entries {
			word := entries[i].Load()
			if region := byIndex[int(word>>countBits)]; region != nil && word&maxCount != 0 && peer.State != glance.Dead {
				region.Waiters[peer.Process] = int(word & maxCount)
			}
		}
	}
}
