//go:build linux

package commit

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/sema"
)

// A leader reports from the ledger. What it does meanwhile is up to the route.
type leader struct {
	*ledger
	serve    func(context.Context) error
	describe func(client int) string
}

// leaderSleep makes a leader that is alone in its process a thread, which is
// best in every mode.
func leaderSleep(env *wakebench.Env) sema.Sleep {
	if env.Spec.Procs == 0 {
		return env.Mode.Sleep
	}
	return sema.Thread
}

func (l *leader) Ready(context.Context) error     { return nil }
func (l *leader) Serve(ctx context.Context) error { return l.serve(ctx) }

func (l *leader) Counters() wakebench.Counters {
	return wakebench.Counters{
		"groups":     l.totals.groups.Load(),
		"commits":    l.totals.commits.Load(),
		"flush ns":   l.totals.flushNS.Load(),
		"release ns": l.totals.releaseNS.Load(),
	}
}

func (l *leader) Report(w wakebench.Window, f *result.Figures) error {
	if flushed := l.totals.commits.Load(); flushed != w.Completed {
		return fmt.Errorf("the leader flushed %d commits, but clients completed %d", flushed, w.Completed)
	}
	f.GroupSizeMean = w.Ratio("commits", "groups")
	f.LeaderNSPerWaiter = w.Ratio("release ns", "commits")
	if l.env.Spec.Flush > 0 || l.log != nil {
		f.FlushMeasuredUS = w.Ratio("flush ns", "groups") / 1e3
	}
	return nil
}

func (l *leader) Describe(client int) string {
	var state string
	switch {
	case client == wakebench.NoClient:
		state = fmt.Sprintf("released %d commits in %d groups", l.totals.commits.Load(), l.totals.groups.Load())
	case l.receipts[client].flushed() == uint16(l.env.Started(client)):
		state = "its commit was flushed, but it has not woken"
	default:
		state = "its commit has not been flushed"
	}
	if more := l.describe(client); more != "" {
		state += "; " + more
	}
	return state
}
