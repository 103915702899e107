//go:build linux

package commit

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

type leader struct {
	*instance
	acks Acknowledger
	log  *log // nil without --wal

	groups, commits, flushNS, releaseNS atomic.Uint64
}

func (in *instance) Lead(context.Context) (wakebench.Leader, error) {
	acks, err := in.link.Acknowledger()
	if err != nil {
		return nil, err
	}
	l := &leader{instance: in, acks: acks}
	if in.spec.WAL != "" {
		l.log, err = createLog(in.spec.WAL)
	}
	return l, err
}

func (l *leader) Ready(context.Context) error { return nil }

func (l *leader) Serve(ctx context.Context) (err error) {
	if l.log != nil {
		defer l.log.close()
	}
	group := make([]uint32, 0, l.spec.Clients)
	for {
		if group, err = l.acks.Take(ctx, group[:0]); err != nil {
			return err
		}
		taken := wakebench.Now()
		if err := l.flush(group); err != nil {
			return err
		}
		flushed := wakebench.Now()
		for _, client := range group {
			l.receipts[client] = l.receipts[client].next(flushed)
		}
		receipted := wakebench.Now()
		if err := l.acks.Acknowledge(group); err != nil {
			return err
		}
		l.releaseNS.Add(uint64(wakebench.Now() - receipted))
		l.flushNS.Add(uint64(flushed - taken))
		l.commits.Add(uint64(len(group)))
		l.groups.Add(1)
	}
}

func (l *leader) flush(group []uint32) error {
	wakebench.Sleep(l.spec.Flush)
	if l.log == nil {
		return nil
	}
	return l.log.append(group)
}

func (l *leader) Counters() wakebench.Counters {
	return wakebench.Counters{
		"groups":     l.groups.Load(),
		"commits":    l.commits.Load(),
		"flush ns":   l.flushNS.Load(),
		"release ns": l.releaseNS.Load(),
	}
}

func (l *leader) Report(w wakebench.Window, f *result.Figures) error {
	if flushed := l.commits.Load(); flushed != w.Completed {
		return fmt.Errorf("the leader flushed %d commits, but clients completed %d", flushed, w.Completed)
	}
	f.GroupSizeMean = w.Ratio("commits", "groups")
	f.LeaderNSPerWaiter = w.Ratio("release ns", "commits")
	if l.spec.Flush > 0 || l.log != nil {
		f.FlushMeasuredUS = w.Ratio("flush ns", "groups") / 1e3
	}
	return nil
}

func (l *leader) Describe(client int) string {
	if client == wakebench.NoClient {
		return fmt.Sprintf("released %d commits in %d groups; %s", l.commits.Load(), l.groups.Load(), l.acks.Describe(client))
	}
	state := "its commit has not been flushed"
	if l.receipts[client].flushed() == uint16(l.env.Started(client)) {
		state = "its commit was flushed, but it has not woken"
	}
	return state + "; " + l.acks.Describe(client)
}
