package segment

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
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/table"
)

// OpenReadOnly opens a segment's name or path for Read.
func OpenReadOnly(name string) (*os.File, error) {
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

// Read maps file for as long as visit runs. It writes nothing and takes no lock. If the
// file shrinks meanwhile, as with a Fresh start, visit is cut short, and may be called again.
func Read(file *os.File, visit func(*Info) error) error {
	return readMapping(file, func(p preamble, mem []byte) error { return visit(infoOf(file, p, mem)) })
}

// Families returns that of each region in a segment of this layout. Unlike Read, it costs nothing for each process.
func Families(name string) (families []kind.Family, err error) {
	file, err := OpenReadOnly(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = readMapping(file, func(p preamble, mem []byte) error {
		if families = nil; p.Version != layoutVersion {
			return ErrVersion
		}
		for found := range table.Overlay[header](mem).allRegions(len(mem)) {
			families = append(families, found.family)
		}
		return nil
	})
	return families, err
}

func readMapping(file *os.File, visit func(preamble, []byte) error) error {
	err := errShrank
	for tries := 0; tries < 3 && errors.Is(err, errShrank); tries++ {
		err = readOnce(file, visit)
	}
	return fail("read", file.Name(), err)
}

func readOnce(file *os.File, visit func(preamble, []byte) error) (err error) {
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
	if hook.Race { // The detector does each atomic on a stack where a fault is fatal.
		mem = bytes.Clone(mem)
	}
	return visit(p, mem)
}

func infoOf(file *os.File, p preamble, mem []byte) *Info {
	r := peerReader{file: file, commonHeader: table.Overlay[commonHeader](mem), version: p.Version}
	seg := &Info{HeaderInfo: HeaderInfo{
		Version: int(p.Version), Outdated: p.Version != layoutVersion, NameLost: hasLostName(file), Size: len(mem), Deaths: r.commonHeader.deaths.Load(),
	}}
	if !seg.Outdated {
		r.head, seg.Unfinished = table.Overlay[header](mem), p.Unfinished != 0
	}
	seg.Who = r.who
	for process := range r.commonHeader.attachedFrom(0) {
		seg.Peers = append(seg.Peers, r.who(process))
	}
	if !seg.Outdated {
		unnoticed := r.head.unnoticedDeaths(seg.Peers)
		seg.Deaths, seg.LastDeaths = seg.Deaths+uint64(len(unnoticed)), append(unnoticed, r.head.noticedDeaths()...)
		r.listRegions(seg, mem)
	}
	return seg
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

// A peerReader reads what a header says.
type peerReader struct {
	file         *os.File
	version      uint64
	commonHeader *commonHeader
	head         *header // nil in an earlier layout
	self         Process // whose lock file cannot see
}

// Who describes a process, alive or not.
func (s *Segment) Who(p Process) PeerInfo {
	return peerReader{s.file, layoutVersion, &s.head.commonHeader, s.head, s.self}.who(p)
}

// Stopped counts the processes that are stopped or frozen. It asks only about those that have missed a poll.
func (s *Segment) Stopped() (n int) {
	for p := range s.head.attachedFrom(0) {
		if _, late := s.head.selfReports[p.Index()].overdue(); late && s.Who(p).State.isHalted() {
			n++
		}
	}
	runtime.KeepAlive(s)
	return n
}

func (r peerReader) who(p Process) PeerInfo {
	peer := PeerInfo{Process: p, State: Dead}
	entry, lock := &r.commonHeader.processes[p.Index()], livenessByte(p.Index())
	if latest := Process(entry.Load()); !p.attached() || latest != p && latest != p+attachedBit {
		return peer // another has had its index since
	}
	peer.PID = int(r.commonHeader.pids[p.Index()].Load())
	overdue, late := time.Duration(0), true
	if r.version == 1 {
		lock = oldLivenessBytes + int64(p.Index())
	}
	if r.head != nil {
		said := &r.head.selfReports[p.Index()]
		peer.Name, peer.Namespace = getText(said.name[:]), said.namespace
		overdue, late = said.overdue()
	}
	if (p == r.self || !bytesAreUnlocked(r.file, lock, 1)) && Process(entry.Load()) == p {
		peer.State = judge(peer.Identity, overdue, late)
	}
	if peer.State != Alive {
		peer.Silence = overdue
	}
	return peer
}

func (r peerReader) listRegions(seg *Info, mem []byte) {
	byKey, byIndex := map[uint64]*RegionInfo{}, map[int]*RegionInfo{}
	seg.Free = len(mem) - headerSize
	for found := range r.head.allRegions(len(mem)) {
		region, label := &RegionInfo{Mem: found.in(mem), Waiters: map[Process]int{}}, r.head.labelOf(found.index)
		seg.Free -= RoundUp(found.size)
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
		entries := &r.head.selfReports[peer.Process.Index()].semaphores
		for i := range entries {
			word := entries[i].Load()
			if region := byIndex[int(word>>countBits)]; region != nil && word&maxCount != 0 && peer.State != Dead {
				region.Waiters[peer.Process] = int(word & maxCount)
			}
		}
	}
}
