//go:build linux

package soak

// A service is built as the guide says, and restarted whole. Its log, a file of the
// IDs that it has committed, is all that is meant to last.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const (
	serverRole = "soak server"
	servers    = 3
	idSize     = 8
)

// An Outage is what happens while a service is down.
type Outage int

// Each makes what the last run left in the segment wrong.
const (
	Reboot  Outage = iota // the segment is gone
	Restore               // the log is cut back, the set resized, and the service starts with Fresh
	CatchUp               // the log grows, and the service starts without Fresh
	Rewind                // the log is cut back, and the service starts without Fresh
	Outages               // how many kinds there are
)

// A Service is a directory with a segment and a log.
type Service struct {
	dir     string
	slots   int
	fresh   bool
	served  bool // since the last outage
	running []*child.Process
}

// NewService returns a service that has never run.
func NewService() (*Service, error) {
	dir, err := os.MkdirTemp("/dev/shm", "wakeup-soak-")
	if err != nil {
		return nil, err
	}
	return &Service{dir: dir, slots: 8}, writeLog(dir, 1)
}

func logOf(dir string) string     { return filepath.Join(dir, "log") }
func segmentOf(dir string) string { return filepath.Join(dir, "segment") }

func writeLog(dir string, only procarray.ID) error {
	return os.WriteFile(logOf(dir), binary.NativeEndian.AppendUint64(nil, uint64(only)), 0o600)
}

// readLog returns the IDs in rising order.
func readLog(dir string) (ids []procarray.ID) {
	for data := must(os.ReadFile(logOf(dir))); len(data) >= idSize; data = data[idSize:] {
		ids = append(ids, procarray.ID(binary.NativeEndian.Uint64(data)))
	}
	slices.Sort(ids)
	return ids
}

func lastID(dir string) procarray.ID { return slices.Max(readLog(dir)) }

// Stop kills every server.
func (s *Service) Stop() error {
	running := s.running
	s.running = nil
	var err error
	for _, p := range running {
		if p.Kill(); p.Reap().Exited() {
			err = fmt.Errorf("a server: %v", p.Reap())
		}
	}
	return err
}

// Suffer stops the service, checks the log, and brings an outage about.
func (s *Service) Suffer(outage Outage) error {
	if err := s.Stop(); err != nil {
		return err
	}
	ids := readLog(s.dir)
	last := slices.Max(ids)
	if n := len(ids); len(slices.Compact(ids)) != n {
		return errors.New("an ID was issued twice")
	}
	// A segment that no server got to start afresh still needs that.
	switch s.fresh, s.served = outage < CatchUp || !s.served, false; outage {
	case Reboot:
		_ = os.Remove(segmentOf(s.dir)) // there may be none
	case Restore:
		last, s.slots = last/2, 8+s.slots%64
	case CatchUp:
		last += 1000
	case Rewind:
		last /= 2
	}
	return writeLog(s.dir, last+1)
}

// Launch starts a server with extra environment variables. It prints a line once
// it has committed.
func (s *Service) Launch(env ...string) (*child.Process, error) {
	p, err := child.Launch(serverRole, child.Options{
		Args: []string{s.dir, fmt.Sprint(s.slots), fmt.Sprint(s.fresh)}, Env: env, ShareStderr: true,
	})
	if err == nil {
		s.running = append(s.running, p)
	}
	return p, err
}

// Start has the servers race to start, and returns once each has committed.
func (s *Service) Start() error {
	for range servers {
		if _, err := s.Launch(); err != nil {
			return err
		}
	}
	for _, p := range s.running[len(s.running)-servers:] {
		select {
		case _, serving := <-p.Lines():
			if !serving {
				return fmt.Errorf("a server: %v", p.Reap())
			}
		case <-time.After(hang):
			return fmt.Errorf("waited %v for a server to commit", hang)
		}
	}
	s.served = true
	return nil
}

// End kills the servers, checks the log and removes it.
func (s *Service) End() error { return errors.Join(s.Suffer(Reboot), os.RemoveAll(s.dir)) }

func serve() {
	dir, slots, ctx := os.Args[1], must(strconv.Atoi(os.Args[2])), context.Background()
	log := must(os.OpenFile(logOf(dir), os.O_WRONLY|os.O_APPEND, 0))
	var (
		array   *procarray.Array
		commits *group.Group[procarray.ID]
		durable *syncrep.Queue
	)
	cfg := shm.Config{Size: segmentSize, Fresh: os.Args[3] == "true"}
	must(shm.Start(ctx, segmentOf(dir), cfg, func(seg *shm.Segment) error {
		set := must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots}))
		setUps := must(shm.Value[atomic.Int32](seg, "set-ups"))
		array = must(procarray.Open(set, "array", procarray.Config{
			FirstID: lastID(dir) + 1,
			Resolve: func(context.Context, procarray.ID) error { return nil }, // the log has the whole truth
		}))
		durable = must(syncrep.OpenQueue(set, "durable"))
		commits = must(group.Open(set, "commits", group.Config[procarray.ID]{
			Run: func(ids []procarray.ID) error {
				return errors.Join(seg.CheckName(), binary.Write(log, binary.NativeEndian, ids))
			},
			Repair: func() error { return nil },
		}))
		if seg.Created() {
			setUps.Add(1)
		}
		require(setUps.Load() == 1, "a segment is set up once, and before it is seen")
		position := durable.Position()
		require(position <= syncrep.Position(lastID(dir)), "no position is confirmed that the log lacks")
		return nil
	}))
	proc, floor := must(array.Join(ctx)), readLog(dir)[0] // what the outage left
	for serving := false; ; {
		id := must(proc.ID(ctx))
		require(id > floor, "every ID is past the log's")
		if ok(commits.Submit(ctx, id), group.ErrOutcomeUnknown) {
			ok(durable.Advance(syncrep.Position(id)))
			if !serving {
				serving = true
				fmt.Println()
			}
		}
		ok(proc.Commit(ctx))
		time.Sleep(100 * time.Microsecond) // keeps the log small
	}
}
