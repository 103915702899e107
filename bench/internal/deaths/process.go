//go:build linux

package deaths

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// start returns once the child is ready.
func (s site) start(ctx context.Context, as part) (*child.Process, error) {
	o := child.Options{Args: slices.Concat(s.program, []string{string(as), s.place}), Files: s.files, ShareStderr: true}
	if as == idler {
		o.Env = []string{"GOMAXPROCS=1"}
	}
	p, err := child.Launch(s.role, o)
	if err != nil {
		return nil, err
	}
	if _, err := proc.NextLine(ctx, p); err != nil {
		p.Kill()
		return nil, fmt.Errorf("start a child to %s: %w", as, err)
	}
	return p, nil
}

// startAll returns those that it started, even if it fails.
func (s site) startAll(ctx context.Context, as part, n int) (started []*child.Process, err error) {
	for range n {
		p, err := s.start(ctx, as)
		if err != nil {
			return started, err
		}
		started = append(started, p)
	}
	return started, nil
}

// awaitAsleep returns once all of p's threads sleep. It must see that twice
// running, since work can pass to a thread that one scan has already seen.
func awaitAsleep(ctx context.Context, p *child.Process) error {
	ctx, cancel := context.WithTimeoutCause(ctx, child.Patience, errors.New("it never slept"))
	defer cancel()
	for seen := 0; seen < 2; {
		if err := sleep(ctx, time.Millisecond); err != nil {
			return err
		}
		if p.Ended() {
			return fmt.Errorf("it ended: %v", p.Reap())
		}
		if seen++; !asleep(p.PID()) {
			seen = 0
		}
	}
	return nil
}

func asleep(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // the pattern is well formed
	return len(threads) > 0 && !slices.ContainsFunc(threads, func(path string) bool {
		status, err := os.ReadFile(path)
		return err != nil || !bytes.Contains(status, []byte("\nState:\tS"))
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
