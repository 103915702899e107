package main

// A service with one of each primitive, as the guide would have it written.

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/metrics"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

type service struct {
	seg      *shm.Segment
	set      *sema.Set
	requests *pipeline.Pipeline
	commits  *group.Group[int]
	index    *lock.RWMutex
	memory   *sema.Weighted
	jobs     *sema.Semaphore
	senders  *cond.Registry
	flushed  *syncrep.Queue
	array    *procarray.Array

	position syncrep.Position
}

// What a request or an item asks for.
const (
	quickly = iota
	tooSlowly
	onAFullDisk
)

func writeToFullDisk() error { return os.WriteFile("/dev/full", []byte{0}, 0) }

func openService(path string) *service {
	s := new(service)
	s.seg = must(shm.Start(context.Background(), path, shm.Config{Mode: 0o644}, func(seg *shm.Segment) error {
		s.set = must(sema.OpenSet(seg, "slots_idle", sema.SetConfig{Slots: 64})) // no rule goes by a name
		s.requests = must(pipeline.Open(s.set, "requests", pipeline.Config{MaxClients: 2, MaxInFlight: 8, MaxRequest: 8, MaxReply: 8, Buffer: 1024}))
		s.commits = must(group.Open(s.set, "commits", group.Config[int]{Run: func(items []int) error {
			if items[0] == onAFullDisk {
				return writeToFullDisk()
			}
			return nil
		}}))
		s.index = must(lock.Open(s.set, "index", lock.Config{}))
		s.memory = must(sema.OpenWeighted(s.set, "memory", 1))
		s.jobs = must(sema.OpenSemaphore(seg, "jobs"))
		s.senders = must(cond.Open(s.set, "senders"))
		s.flushed = must(syncrep.OpenQueue(s.set, "flushed"))
		s.array = must(procarray.Open(s.set, "array", procarray.Config{}))
		return nil
	}))
	return s
}

func (s *service) sources() map[string]metrics.Source {
	return map[string]metrics.Source{
		"slots": s.set, "requests": s.requests, "commits": s.commits, "index": s.index, "memory": s.memory,
		"jobs": s.jobs, "senders": s.senders, "flushed": s.flushed, "array": s.array,
	}
}

func handle(batch pipeline.Batch) error {
	switch batch.Request(0)[0] {
	case tooSlowly:
		deadline, _ := batch.Deadline(0)
		time.Sleep(time.Until(deadline) + 20*time.Millisecond)
	case onAFullDisk:
		return writeToFullDisk()
	}
	return nil
}

// serverRole leads or stands by, and has waiters of every kind that may rightly sleep for ever.
var serverRole = child.Register("server", func() {
	s, ctx := openService(os.Args[1]), context.Background()
	go func() { check(s.requests.Serve(ctx, handle)) }()
	go func() { check(s.jobs.Wait(ctx)) }()
	go func() { check(s.senders.Wait(ctx, func() bool { return false })) }()
	fmt.Println("ready")
	for {
		check(s.flushed.Wait(ctx, s.flushed.Position()+1))
	}
})

// workerRole takes the lock, if it is asked to, and otherwise has nothing to do.
var workerRole = child.Register("worker", func() {
	s := openService(os.Args[1])
	must(s.requests.Connect(pipeline.ClientConfig{}))
	for fmt.Println("ready"); ; fmt.Println("locked") {
		must(fmt.Scanln())
		check(s.index.Lock(context.Background()))
	}
})

func startAs(t *testing.T, role child.Role, path string) *child.Child {
	c := peertest.StartAt(t, path, role)
	c.Expect("ready")
	return c
}

// joinService starts a server, and attaches the test's own process.
func joinService(t *testing.T, path string) (*service, *child.Child) {
	server, s := startAs(t, serverRole, path), openService(path)
	t.Cleanup(func() { s.seg.Close() })
	server.Await("a leader", func() bool { return len(inspect.Of(s.requests).Holders) != 0 })
	return s, server
}

// work uses every primitive from several goroutines, and polls for news as a sender with heartbeats does.
func (s *service) work(ctx context.Context, client *pipeline.Client) {
	var callers sync.WaitGroup
	for range 8 {
		s.position += 100
		end := s.position
		callers.Go(func() {
			must(client.Call(ctx, []byte{quickly}, nil))
			check(s.commits.Submit(ctx, quickly))
			check(s.memory.Acquire(ctx, 1))
			check(s.index.Lock(ctx))
			s.index.Unlock()
			s.memory.Release(1)
			check(s.flushed.Wait(ctx, end))
		})
	}
	proc := must(s.array.Join(ctx))
	must(proc.ID(ctx))
	check(proc.Commit(ctx))
	proc.Leave()
	check(s.flushed.Advance(s.position))
	callers.Wait()
	s.poll(ctx)
}

func (s *service) poll(ctx context.Context) {
	briefly(ctx, func(ctx context.Context) error { return s.flushed.Wait(ctx, s.flushed.Position()+1) })
	briefly(ctx, func(ctx context.Context) error { return s.senders.Wait(ctx, func() bool { return false }) })
}

// briefly gives a wait that cannot succeed a deadline.
func briefly(ctx context.Context, wait func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Millisecond)
	defer cancel()
	if err := wait(ctx); err == nil || ctx.Err() == nil {
		panic(fmt.Sprint("a wait ended with ", err))
	}
}
