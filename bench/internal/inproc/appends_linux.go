package inproc

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/group"
)

// Appends is a group commit in one process. Each caller appends a record to a file under
// a deadline of its own, and each batch is one write and one sync.
type Appends struct {
	Callers          int
	Dir              string
	Warmup, Duration time.Duration
	Deadline         time.Duration
}

// A Record is a caller's number, and how many it has appended.
type Record struct{ Caller, Count uint64 }

// A Committer batches the records of some callers for flush. Its stop comes after every commit.
type Committer func(callers int, flush func([]Record) error) (commit func(context.Context, Record) error, stop func())

// Group is this library's.
func Group(_ int, flush func([]Record) error) (func(context.Context, Record) error, func()) {
	return group.New(group.Config[Record]{Run: flush}).Submit, func() {}
}

// Writer is one goroutine that drains a channel, and answers on channels that are used again.
func Writer(callers int, flush func([]Record) error) (func(context.Context, Record) error, func()) {
	type request struct {
		record Record
		reply  chan error
	}
	requests := make(chan request, callers)
	var writer sync.WaitGroup
	writer.Go(func() {
		var records []Record
		var replies []chan error
		for r := range requests {
			records, replies = append(records[:0], r.record), append(replies[:0], r.reply)
			for len(requests) != 0 {
				r = <-requests
				records, replies = append(records, r.record), append(replies, r.reply)
			}
			err := flush(records)
			for _, reply := range replies {
				reply <- err
			}
		}
	})
	spare := sync.Pool{New: func() any { return make(chan error, 1) }}
	return func(ctx context.Context, record Record) error {
		reply := spare.Get().(chan error)
		requests <- request{record, reply} // there is room for every caller
		select {
		case err := <-reply:
			spare.Put(reply)
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, func() { close(requests); writer.Wait() }
}

// An appendLog knows how many of each caller's records are durable.
type appendLog struct {
	file    *os.File
	pending []byte
	durable []uint64
	total   atomic.Int64
}

const recordSize = 64

func (l *appendLog) flush(records []Record) error {
	l.pending = l.pending[:0]
	for _, r := range records {
		var record [recordSize]byte
		binary.LittleEndian.PutUint64(record[:], r.Caller)
		l.pending = append(l.pending, record[:]...)
	}
	if _, err := l.file.Write(l.pending); err != nil {
		return err
	}
	if err := unix.Fdatasync(int(l.file.Fd())); err != nil {
		return err
	}
	for _, r := range records {
		l.durable[r.Caller]++
	}
	return nil
}

// Run fails on a commit that returns early, twice or never.
func (a Appends) Run(ctx context.Context, open Committer) (_ Cost, err error) {
	log := &appendLog{durable: make([]uint64, a.Callers)}
	if log.file, err = os.CreateTemp(a.Dir, "wakeup-bench-"); err != nil {
		return Cost{}, err
	}
	defer func() { err = errors.Join(err, log.file.Close()) }()
	if err := os.Remove(log.file.Name()); err != nil {
		return Cost{}, err
	}
	commit, stop := open(a.Callers, log.flush)
	defer stop()
	runtime.GC() // nobody pays for the previous run's garbage

	var stopping atomic.Bool
	var callers sync.WaitGroup
	errs := make([]error, a.Callers)
	for caller := range errs {
		callers.Go(func() {
			for r := (Record{uint64(caller), 1}); errs[caller] == nil && !stopping.Load(); r.Count++ {
				errs[caller] = a.append(log, commit, r)
			}
		})
	}
	time.Sleep(a.Warmup)
	m, before := startMeter(), log.total.Load()
	time.Sleep(a.Duration)
	cost := m.stop(int(log.total.Load() - before))
	stopping.Store(true)
	callers.Wait()
	return cost, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

// append gives the call a deadline with no parent to register with, which is the cheapest.
func (a Appends) append(log *appendLog, commit func(context.Context, Record) error, r Record) error {
	ctx, cancel := context.WithTimeout(context.Background(), a.Deadline)
	defer cancel()
	if err := commit(ctx, r); err != nil {
		return err
	}
	if durable := log.durable[r.Caller]; durable != r.Count {
		return fmt.Errorf("commit %d returned when %d were durable", r.Count, durable)
	}
	log.total.Add(1)
	return nil
}
