//go:build linux

package wakebench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/sema"
)

// A load is the clients of one process.
type load interface {
	start()
	// wait returns once every client has stopped.
	wait()
	// close makes the clients' last checks, and hands in their samples.
	close() (*sampler, error)
}

func newLoad(ctx context.Context, env *Env, instance Instance, traits Traits) (load, error) {
	if env.Spec.Async() {
		return newFlight(ctx, env, instance)
	}
	return newPool(ctx, env, instance, traits)
}

// A pool is a load with a goroutine for each client.
type pool struct {
	env     *Env
	yields  bool
	first   int // index of clients[0]
	clients []Client
	sampler *sampler
	// arrivals carries scheduled start times in an open loop, and is nil in a
	// closed one.
	arrivals chan int64
	gate     chan struct{} // closed by start
	running  sync.WaitGroup
}

func newPool(ctx context.Context, env *Env, instance Instance, traits Traits) (*pool, error) {
	first, end := env.Spec.ClientRange(env.Host)
	p := &pool{env: env, yields: traits.Yields, first: first, sampler: newSampler(env.Spec.Hosts())}
	p.clients = make([]Client, end-first)
	for i := range p.clients {
		var err error
		if p.clients[i], err = instance.Client(ctx, first+i); err != nil {
			return nil, fmt.Errorf("client %d: %w", first+i, err)
		}
	}
	if env.Mode.Sleep == sema.Thread {
		WidenFutexHash(len(p.clients))
	}
	p.launch(ctx)
	return p, nil
}

// WidenFutexHash keeps the modes with a thread for each client from being
// slowed by Linux 6.17's small per-process table of private futexes, on which
// the Go runtime parks idle threads.
func WidenFutexHash(threads int) {
	const prFutexHash, setSlots, getSlots = 78, 1, 2
	slots, err := unix.PrctlRetInt(prFutexHash, getSlots, 0, 0, 0)
	if err != nil || slots == 0 || slots >= threads {
		return // the kernel has no such table, or it is wide enough
	}
	for slots < threads {
		slots *= 2
	}
	_ = unix.Prctl(prFutexHash, setSlots, uintptr(slots), 0, 0) // the run is valid without it
}

// launch brings every client's goroutine to the gate. Starting them under load
// would take far longer, and leave a collection to run in the window.
func (p *pool) launch(ctx context.Context) {
	p.gate = make(chan struct{})
	if p.env.Spec.Rate > 0 {
		p.arrivals = make(chan int64)
	}
	var launched sync.WaitGroup
	launched.Add(len(p.clients))
	p.running.Add(len(p.clients))
	for i := range p.clients {
		go func() {
			defer p.running.Done()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			launched.Done()
			<-p.gate
			p.loop(ctx, i)
		}()
	}
	launched.Wait()
	if len(p.clients) >= manyClients {
		runtime.GC()
	}
}

// manyClients is where setting up begins to bring on collections.
const manyClients = 2048

func (p *pool) start() {
	if p.arrivals != nil {
		go p.pace(p.env.Spec.Rate * float64(len(p.clients)) / float64(p.env.Spec.Clients))
	}
	close(p.gate)
}

// loop is the hot path of every measurement. It keeps its frame small, since a
// run may have a million of them.
func (p *pool) loop(ctx context.Context, i int) {
	client, tally, phase := p.clients[i], &p.env.board.tallies[p.first+i], p.env.board.phase
	dice := dice(rand.Uint64())

	for now := phase.Load(); now != phaseDrain; {
		var began int64
		weight := p.sampler.pick(&dice)
		if p.arrivals != nil {
			if began = <-p.arrivals; began == 0 {
				return
			}
		} else if weight != 0 {
			began = Now()
		}
		tally.started++
		if err := client.Do(ctx); err != nil {
			p.fail(i, err)
			return
		}
		tally.completed++
		if now = phase.Load(); now == phaseMeasure {
			tally.measured++
		}
		if weight != 0 {
			p.sample(client, now, weight, began)
		}
		if p.yields {
			runtime.Gosched()
		}
		if think := p.env.Spec.Think; think > 0 {
			time.Sleep(think) // parks the goroutine, where Sleep would hold a thread
			now = phase.Load()
		}
	}
}

func (p *pool) sample(client Client, phase, weight uint32, began int64) {
	now := Now()
	wake, known := client.SinceRelease(now)
	if !known {
		wake = -1
	}
	p.sampler.record(phase, weight, now-began, wake)
}

//go:noinline
func (p *pool) fail(i int, err error) { p.env.Fail(fmt.Errorf("client %d: %w", p.first+i, err)) }

// pace hands out start times that form a Poisson process. When no client is
// free it falls behind, but the schedule does not move, so the delay counts as
// latency.
func (p *pool) pace(perSecond float64) {
	defer close(p.arrivals)
	const longestSleep = 50 * time.Millisecond // bounds the wait to notice a drain
	gap := func() float64 { return rand.ExpFloat64() / perSecond * 1e9 }
	origin, due := Now(), gap()
	for p.env.board.phase.Load() != phaseDrain {
		if early := due - float64(Now()-origin); early > 0 {
			Sleep(time.Duration(min(early, float64(longestSleep))))
			continue
		}
		p.arrivals <- origin + int64(due)
		due += gap()
	}
}

func (p *pool) wait() {
	p.running.Wait()
	if p.arrivals != nil {
		for range p.arrivals { // frees the pacer
		}
	}
}

func (p *pool) close() (*sampler, error) {
	for i, client := range p.clients {
		if err := client.Close(); err != nil {
			return nil, fmt.Errorf("client %d: %w", p.first+i, err)
		}
	}
	return p.sampler, nil
}
