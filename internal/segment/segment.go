// Package segment is the inside of package shm: a mapped file, its directory of regions,
// and the record of who is attached and alive. It also offers what the library's own
// primitives need and embedders do not: labelled regions, repairs after a departure, and
// a read-only view for reports.
package segment

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/table"
)

// The errors are documented in package shm.
var (
	ErrClosed     = errs.ErrClosed
	ErrBroken     = errs.ErrBroken
	ErrMismatch   = errs.ErrMismatch
	ErrNotSegment = errs.New("not a whole wakeup segment")
	ErrVersion    = errs.New("segment has another layout version")
	ErrFull       = errs.New("segment is full")
	ErrNameLost   = errs.New("segment has lost its name")
)

// A Segment is one attachment to shared memory. It is safe for concurrent use,
// and stays attached until Close.
type Segment struct {
	path    string   // empty if anonymous or inherited
	file    *os.File // this attachment's own open file description; its lock proves life
	mem     []byte   // the file as it was at the start
	growth  growth
	head    *header
	self    Process
	first   bool
	created bool
	claim   claim
	nameMu  sync.Mutex // the name's lock does not keep this attachment's goroutines apart

	closed      atomic.Bool
	closeOnce   sync.Once
	hearsEvents bool
	detector    detector
	alarm       alarm
	monitors    sync.WaitGroup // the poll and the listener

	recoverMu   sync.Mutex    // held while announcing
	announced   atomic.Uint64 // the departures that hooks and objects have heard of
	departureMu sync.Mutex    // held while a user's departure hook runs
	onDeparture hooks
	onClose     hooks
	objects     objects
}

// start maps the file and enters this process in it. It needs the gate.
func (s *Segment) start() error {
	p, err := readPreamble(s.file)
	if err == nil || errors.Is(err, errUnfinished) { // only its maker gets this far with that
		err = keepOutOldProcesses(s.file, p)
	}
	if err != nil {
		return err
	}
	if s.mem, err = s.mapRange(0, int(p.Size)); err != nil {
		return err
	}
	s.head = table.Overlay[header](s.mem)
	if s.path == "" {
		err = s.claimInherited()
	} else if s.first {
		s.head.path[copy(s.head.path[:len(s.head.path)-1], s.claim.path)] = 0
		s.forgetRemover()
	}
	if err == nil {
		err = s.register()
	}
	if err != nil {
		unmap(s.mem)
		return err
	}
	s.startMonitoring()
	return nil
}

func (s *Segment) mapRange(offset, size int) ([]byte, error) {
	// A mapping keeps its description open, and a reader of a dead process's /proc files can
	// keep the mapping. So it must not be the description whose lock proves life.
	mapped := s.file
	if other, err := reopen(s.file); err == nil { // its mode may not let its own creator open it
		defer other.Close()
		mapped = other
	}
	return mapFile(mapped, offset, size)
}

// Close is documented as shm.Segment.Close.
func (s *Segment) Close() (err error) {
	s.closeOnce.Do(func() {
		s.closed.Store(true)
		s.awaitDepartureHooks()
		s.onClose.run()
		s.stopMonitoring() // only now: a repair may have been waiting on an object

		s.recoverMu.Lock()
		defer s.recoverMu.Unlock()
		// Lock-free calls may still be running. Give them zeroes until
		// the collector shows that none is left. Announce the departure only
		// then, so that peers repair whatever such a call left half done.
		for _, mem := range s.mappings() {
			err = errors.Join(err, blank(mem))
		}
		err = errors.Join(err, s.withdraw())
		s.claim.drop()
		closeLocked(s.file)
		retire(s)
	})
	return fail("close", s.file.Name(), err)
}
