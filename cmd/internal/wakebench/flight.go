//go:build linux

package wakebench

import (
	"context"
	"fmt"
	"math/rand/v2"
)

// A flight is a load whose clients have no goroutines: one [Driver] keeps an
// operation going for each. It counts and samples as a pool does.
type flight struct {
	env     *Env
	driver  Driver
	first   uint32 // index of this process's first client
	turns   []turn // of this process's clients, as is timed
	timed   []timing
	tally   *tally
	sampler *sampler
	dice    dice
	gate    chan struct{} // closed by start
	stopped chan struct{}
}

// A timing is the start of a sampled operation. Any other has no weight.
type timing struct {
	began  int64
	weight uint32
}

func newFlight(ctx context.Context, env *Env, instance Instance) (*flight, error) {
	driven, ok := instance.(Driven)
	if !ok {
		return nil, fmt.Errorf("mode %s cannot run asynchronously", env.Mode.Name)
	}
	driver, err := driven.Driver()
	if err != nil {
		return nil, err
	}
	first, end := env.Spec.ClientRange(env.Host)
	f := &flight{
		env: env, driver: driver, first: uint32(first),
		turns: env.board.turns[first:end], timed: make([]timing, end-first), tally: &env.board.tallies[env.Host],
		sampler: newSampler(env.Spec.Hosts()), dice: dice(rand.Uint64()),
		gate: make(chan struct{}), stopped: make(chan struct{}),
	}
	f.sampler.expect(end - first)
	go func() {
		defer close(f.stopped)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		<-f.gate
		if err := f.loop(ctx); err != nil {
			env.Fail(err)
		}
	}()
	return f, nil
}

func (f *flight) start() { close(f.gate) }
func (f *flight) wait()  { <-f.stopped }

func (f *flight) close() (*sampler, error) { return f.sampler, f.driver.Close() }

func (f *flight) loop(ctx context.Context) (err error) {
	idle := make([]uint32, len(f.turns))
	for i := range idle {
		idle[i] = f.first + uint32(i)
	}
	for phase := f.env.board.phase.Load(); ; {
		if phase != phaseDrain {
			f.begin(idle)
			if err := f.driver.Start(ctx, idle); err != nil {
				return err
			}
		} else if f.tally.completed == f.tally.started {
			return nil
		}
		if idle, err = f.driver.Reap(ctx, idle[:0]); err != nil {
			return err
		}
		phase = f.env.board.phase.Load()
		f.end(idle, phase)
	}
}

func (f *flight) begin(clients []uint32) {
	f.tally.started += uint64(len(clients))
	for _, client := range clients {
		i := client - f.first
		f.turns[i]++
		if weight := f.sampler.pick(&f.dice); weight != 0 {
			f.timed[i] = timing{Now(), weight}
		}
	}
}

func (f *flight) end(clients []uint32, phase uint32) {
	for _, client := range clients {
		i := client - f.first
		if f.turns[i]++; f.turns[i] == 2 && f.tally.served < uint64(len(f.turns)) {
			f.tally.served++
		}
		if t := &f.timed[i]; t.weight != 0 {
			now := Now()
			wake, known := f.driver.SinceRelease(client, now)
			if !known {
				wake = -1
			}
			f.sampler.record(phase, t.weight, now-t.began, wake)
			t.weight = 0
		}
	}
	f.tally.completed += uint64(len(clients))
	if phase == phaseMeasure {
		f.tally.measured += uint64(len(clients))
	}
}
