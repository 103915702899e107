//go:build linux

// Package succession measures the pause that a pipeline's callers see when its leader is
// replaced by a standby in another process. The leaders have nothing to recover.
package succession

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

// A server answers with its process ID, until SIGTERM cancels its context.
var server = child.Register("succession: server", func() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	p, err := pipeline.OpenFile(os.Args[1], pipeline.Config{})
	proc.ExitOn(err)
	defer p.Close()
	pid := binary.NativeEndian.AppendUint32(nil, uint32(os.Getpid()))
	err = p.Serve(ctx, func(batch pipeline.Batch) (err error) {
		for i := 0; i < batch.Len() && err == nil; i++ {
			err = batch.Reply(i, pid)
		}
		return err
	})
	if ctx.Err() == nil {
		proc.ExitOn(err)
	}
})

// LongestCall has callers in this process call without a pause. After warmUp it sends the leader sig, and returns
// the longest of the calls that ended from then until each caller had heard from the standby. Any call's
// error is its own. The caller must have called [child.Main].
func LongestCall(ctx context.Context, callers int, warmUp time.Duration, sig syscall.Signal) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, child.Patience)
	defer cancel()
	name := "wakeup-bench-" + rand.Text()
	p, err := pipeline.OpenFile(name, pipeline.Config{})
	if err != nil {
		return 0, err
	}
	defer shm.Remove(name) //nolint:errcheck // it has just been made
	defer p.Close()
	client, err := p.Connect(pipeline.ClientConfig{Retry: true})
	if err != nil {
		return 0, err
	}
	var servers []*child.Process
	defer func() { proc.KillAll(servers) }()
	for _, ready := range []func() bool{client.HasLeader, func() bool { return observe.Read(p).Pipeline.Standbys == 1 }} {
		s, err := child.Launch(server, child.Options{Args: []string{name}, ShareStderr: true})
		if err != nil {
			return 0, err
		}
		for servers = append(servers, s); !ready(); time.Sleep(time.Millisecond) {
			if ctx.Err() != nil {
				return 0, fmt.Errorf("start a server: %w", ctx.Err())
			}
		}
	}

	var (
		signalled     atomic.Bool
		all           sync.WaitGroup
		longest, errs = make([]time.Duration, callers), make([]error, callers+1)
	)
	for i := range callers {
		all.Go(func() { longest[i], errs[i] = callUntil(ctx, client, servers[1].PID(), &signalled) })
	}
	time.Sleep(warmUp)
	signalled.Store(true)
	errs[callers] = servers[0].Signal(sig)
	all.Wait()
	return slices.Max(longest), errors.Join(errs...)
}

func callUntil(ctx context.Context, client *pipeline.Client, standby int, signalled *atomic.Bool) (longest time.Duration, err error) {
	reply := make([]byte, 4)
	for int(binary.NativeEndian.Uint32(reply)) != standby {
		began := time.Now()
		if reply, err = client.Call(ctx, nil, reply[:0]); err != nil {
			return 0, err
		}
		if signalled.Load() {
			longest = max(longest, time.Since(began))
		}
	}
	if longest == 0 {
		return 0, errors.New("the standby led before the signal")
	}
	return longest, nil
}
