package shm

// Reading a segment from outside. The mapping is read-only, and no lock is taken, so
// nothing here can harm or hold up a process that is attached. In return the contents
// may change, or be truncated, at any instruction.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/wakeup/wakeup/internal/glance"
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
	size := p.Size
	if p.Version == layoutVersion {
		size = cmp.Or(p.Upgrade.Size, p.Size)
	}
	if errors.Is(err, errUnfinished) && size >= fileSize(0) && size%cacheLine == 0 {
		if have, _ := regularSize(file); size <= uint64(have) {
			err = nil // a set-up that hangs is worth seeing
		}
	}
	if err != nil {
		return err
	}
	mem, err := mapToRead(file, int(size))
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

	r := roster{file: file, head: overlay.Value[header](mem)}
	seg := &glance.Segment{Header: glance.Header{
		Version: int(p.Version), Outdated: p.Version != layoutVersion, NameLost: hasLostName(file), Size: len(mem), Deaths: r.head.deaths.Load(),
	}}
	if !seg.Outdated {
		r.annex, seg.Unfinished = overlay.Value[annex](mem[len(mem)-annexSize:]), p.Unfinished != 0
	}
	seg.Who = r.who
	for process := range r.head.attachedFrom(0) {
		seg.Peers = append(seg.Peers, r.who(glance.Process(process)))
	}
	if !seg.Outdated {
		r.listRegions(seg, mem[headerSize:len(mem)-annexSize])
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
	file  *os.File
	head  *header
	annex *annex  // nil in layout 1
	self  Process // whose lock file cannot see
}

// Who describes a process, alive or not.
func (s attachment) Who(p glance.Process) glance.Peer {
	return roster{s.file, s.head, s.annex, s.self}.who(p)
}

func (r roster) who(process glance.Process) glance.Peer {
	p, peer := Process(process), glance.Peer{Process: process, State: glance.Dead}
	entry, lock := &r.head.processes[p.Index()], livenessByte(p.Index())
	if latest := Process(entry.Load()); !p.attached() || latest != p && latest != p+attachedBit {
		return peer // another has had its index since
	}
	peer.PID = int(r.head.pids[p.Index()].Load())
	var overdue time.Duration
	if r.annex == nil {
		lock = oldLivenessBytes + int64(p.Index())
	} else {
		said := &r.annex.presences[p.Index()]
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

// listRegions ends at the first entry that is unused, unfinished or damaged, since
// nothing after it can be found.
func (r roster) listRegions(seg *glance.Segment, free []byte) {
	byKey, byIndex := map[uint64]*glance.Region{}, map[int]*glance.Region{}
	for i, entry := range directory(r.head, r.annex) {
		size := entry.size.Load()
		if size == voided {
			continue
		}
		if size == 0 || size > uint64(len(free)) {
			break
		}
		region, label := &glance.Region{Mem: free[:size:size], Waiters: map[glance.Process]int{}}, r.annex.labelOf(i)
		free = free[min(roundUp(int(size)), len(free)):]
		switch label.written.Load() {
		case allWritten:
			region.Kind, region.Set = getText(label.kind[:]), byKey[label.set]
			fallthrough
		case nameWritten:
			region.Name = getText(label.name[:])
		}
		byKey[entry.key.Load()], byIndex[i] = region, region
		seg.Regions = append(seg.Regions, region)
	}
	seg.Free = len(free)
	for _, peer := range seg.Peers {
		entries := &r.annex.presences[Process(peer.Process).Index()].semaphores
		for i := range entries {
			word := entries[i].Load()
			if region := byIndex[int(word>>countBits)]; region != nil && word&maxCount != 0 && peer.State != glance.Dead {
				region.Waiters[peer.Process] = int(word & maxCount)
			}
		}
	}
}
