//go:build linux

package synccommit

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/syncrep"
)

// builtInUser tells a built-in standby from an outside one of the same name.
const builtInUser = "wakebench built-in standby"

// stopPatience is how long a standby has to leave in good order.
const stopPatience = 2 * time.Second

func standbyName(index int) string { return "s" + strconv.Itoa(index+1) }

// keepStandby runs a built-in standby until ctx ends. One that is killed, or
// falls too far behind, is started again; one that reports an error or crashes
// fails the run.
func (l *leader) keepStandby(ctx context.Context, index int) error {
	helper := wakebench.Helper{Name: "standby " + standbyName(index), Arg: fmt.Sprint(index, " ", l.listener.Addr()), Attach: true}
	for {
		process, err := l.spawn(helper)
		if err != nil {
			return err
		}
		// Killing it at once would be counted as a peer's death.
		spare := context.AfterFunc(ctx, func() {
			process.Stop()
			time.AfterFunc(stopPatience, process.Kill)
		})
		err = process.Wait()
		if spare(); ctx.Err() != nil {
			return ctx.Err()
		}
		var exit *exec.ExitError
		if killed := errors.As(err, &exit) && !exit.Exited(); err != nil && !killed {
			return err
		}
		note("Starting %s again.", helper.Name)
	}
}

// Help implements [wakebench.HelperWorkload]. It is a built-in standby's process,
// which takes only its account and its starting point from the segment; the
// log reaches it over TCP.
func (Workload) Help(ctx context.Context, env *wakebench.Env, helper wakebench.Helper) error {
	var index int
	var addr string
	if _, err := fmt.Sscan(helper.Arg, &index, &addr); err != nil {
		return err
	}
	shared, err := openShared(env.Segment, env.Spec)
	if err != nil {
		return err
	}
	store := &store{account: &shared.ledger.accounts[index]}
	store.applied = shared.log.Resume(store.account.held[syncrep.Apply].Load())
	for l := range store.account.held {
		store.account.hold(syncrep.Level(l), store.applied)
	}
	if env.Spec.WAL != "" {
		file, err := wakebench.CreateUnnamed(env.Spec.WAL)
		if err != nil {
			return err
		}
		defer file.Close()
		store.disk = &wal.Disk{File: file}
	}
	err = pgrepl.Standby{
		Addr:        addr,
		Name:        standbyName(index),
		User:        builtInUser,
		Start:       store.applied,
		ReportApply: shared.level == syncrep.Apply,
		Store:       store,
	}.Follow(ctx)
	if errors.Is(err, pgrepl.ErrRemoved) || pgrepl.Disconnected(err) {
		return nil
	}
	return err
}

// A store is a built-in standby's storage. Its account outlives the process,
// as a data directory would. To apply a record is to check it.
type store struct {
	account *account
	disk    *wal.Disk // nil without --wal
	applied uint64
	pending []byte // the log from applied onwards
}

func (s *store) written() uint64 { return s.applied + uint64(len(s.pending)) }

func (s *store) Write(p []byte, pos uint64) error {
	if s.disk != nil {
		if err := s.disk.Write(p, pos); err != nil {
			return err
		}
	}
	s.pending = append(s.pending, p...)
	s.account.hold(syncrep.Write, s.written())
	return nil
}

func (s *store) Flush() error {
	if s.disk != nil {
		if err := s.disk.Sync(); err != nil {
			return err
		}
	}
	s.account.hold(syncrep.Flush, s.written())
	return nil
}

func (s *store) Apply() error {
	rest := s.pending
	for ; len(rest) >= wal.RecordSize; rest = rest[wal.RecordSize:] {
		if _, err := wal.Decode((*[wal.RecordSize]byte)(rest), s.applied); err != nil {
			return err
		}
		s.applied += wal.RecordSize
	}
	s.pending = append(s.pending[:0], rest...)
	s.account.hold(syncrep.Apply, s.applied)
	return nil
}
