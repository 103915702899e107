//go:build linux

package commit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/shm"
)

// A ledger is what every route shares: the flush, and the record of it that
// clients and the report are checked against. It is in the segment, because in
// a group any process may flush. Only one does at a time.
type ledger struct {
	env      *wakebench.Env
	receipts []receipt // by client
	totals   *totals
	log      *log // nil without --wal, and in a process that never flushes
}

type totals struct {
	groups, commits, flushNS, releaseNS atomic.Uint64
	log                                 logState
}

func ledgerSize(spec wakebench.Spec) int {
	return shm.SizeOf[receipt](spec.Clients) + shm.SizeOf[totals](1)
}

func openLedger(env *wakebench.Env) (*ledger, error) {
	receipts, err := shm.Slice[receipt](env.Segment, "commit.receipts", env.Spec.Clients)
	if err != nil {
		return nil, err
	}
	sums, err := shm.Slice[totals](env.Segment, "commit.totals", 1)
	if err != nil {
		return nil, err
	}
	l := &ledger{env: env, receipts: receipts, totals: &sums[0]}
	if env.Spec.WAL != "" && env.Role == wakebench.RoleLeader {
		l.log, err = createLog(env.Spec.WAL, &l.totals.log)
	}
	return l, err
}

func (l *ledger) close() error {
	if l.log == nil {
		return nil
	}
	return l.log.file.Close()
}

// flush makes a group's commits durable, and writes their receipts. requests is
// nil on a route that has none.
func (l *ledger) flush(group []uint32, requests Batch) error {
	taken := wakebench.Now()
	wakebench.Sleep(l.env.Spec.Flush)
	if l.log != nil {
		if err := l.log.append(group, requests); err != nil {
			return err
		}
	}
	flushed := wakebench.Now()
	for _, client := range group {
		l.receipts[client] = l.receipts[client].next(flushed)
	}
	l.totals.flushNS.Add(uint64(flushed - taken))
	l.totals.commits.Add(uint64(len(group)))
	l.totals.groups.Add(1)
	return nil
}

// released counts the time since began as the leader's cost.
func (l *ledger) released(began int64) { l.totals.releaseNS.Add(uint64(wakebench.Now() - began)) }

// explain returns the error for a commit that failed with err.
func (l *ledger) explain(commit uint32, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("commit %d timed out after %v: use a longer --timeout", commit, l.env.Spec.Timeout)
	}
	return err
}

var errSurplus = errors.New("a commit was acknowledged more than once")
