//go:build linux

package main

import (
	"context"
	"path/filepath"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// The files in a bank's directory.
const (
	segmentFile = "live"
	logFile     = "primary.log"
	standbyFile = "standby.log"
	standbyLock = "standby.lock"
	socketFile  = "standby.sock"
)

const (
	maxProcesses = 32
	standbyName  = "standby"
)

// A bank is one process's handle on the segment.
type bank struct {
	*shm.Segment
	*shared
	logPath string
	set     *sema.Set
	commits *pipeline.Pipeline
	client  *pipeline.Client
	flushed *syncrep.Queue   // how much of the log is on this machine's disk
	primary *syncrep.Primary // how much of it the standby has confirmed
	array   *procarray.Array
}

type shared struct {
	rows      [maxAccounts]row
	recovered syncrep.Position // the log's end when this run began
}

// open attaches to the bank in dir. If no other process is attached, it recovers the bank from its log.
func open(ctx context.Context, dir string) (*bank, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	b := &bank{logPath: filepath.Join(dir, logFile)}
	// Only the log outlasts a run, so each begins with a fresh segment.
	b.Segment, err = shm.Start(ctx, filepath.Join(dir, segmentFile), shm.Config{Fresh: true}, func(seg *shm.Segment) error {
		return b.setUp(ctx, seg)
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (b *bank) setUp(ctx context.Context, seg *shm.Segment) (err error) {
	if b.shared, err = shm.Value[shared](seg, "bank"); err != nil {
		return err
	}
	if b.set, err = sema.OpenSet(seg, "slots", sema.SetConfig{Slots: maxProcesses * (sessionsPerTeller + 2)}); err != nil {
		return err
	}
	b.commits, err = pipeline.Open(b.set, "commits", pipeline.Config{
		MaxClients: maxProcesses, MaxInFlight: 64, Buffer: 64 << 10, MaxRequest: journal.MaxText, MaxBatch: journal.MaxBatch,
	})
	if err != nil {
		return err
	}
	// A record that is logged twice does no harm; see record.
	if b.client, err = b.commits.Connect(pipeline.ClientConfig{Retry: true}); err != nil {
		return err
	}
	if b.flushed, err = syncrep.OpenQueue(b.set, "flushed"); err != nil {
		return err
	}
	if b.primary, err = syncrep.OpenPrimary(ctx, b.set, "primary", syncrep.Config{Count: 1, Names: []string{standbyName}}); err != nil {
		return err
	}
	cfg := procarray.Config{Resolve: b.resolve}
	if seg.First() {
		if cfg.FirstID, err = b.recover(); err != nil {
			return err
		}
	}
	b.array, err = procarray.Open(b.set, "array", cfg) // last, since resolve may run at once
	return err
}
