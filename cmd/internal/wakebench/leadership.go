//go:build linux

package wakebench

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/wake"
)

// leadership is the runner's side of a [Leader].
type leadership struct {
	Leader
	env     *Env
	dismiss context.CancelFunc
	served  chan struct{}
	// begin and end are the readings on either side of the window.
	begin, end reading
}

type reading struct {
	ops, wakeCalls   uint64
	wakes, ringWakes uint64
	counters         Counters
}

func startLeading(ctx context.Context, env *Env, instance Instance) (*leadership, error) {
	leader, err := instance.Lead(ctx)
	if err != nil {
		return nil, err
	}
	ctx, dismiss := context.WithCancel(ctx)
	l := &leadership{Leader: leader, env: env, dismiss: dismiss, served: make(chan struct{})}
	go func() {
		if err := ignoreCancel(ctx, leader.Serve(ctx)); err != nil {
			env.Fail(err)
		}
		close(l.served)
	}()
	return l, nil
}

// kernel returns the figures of all processes' wakes.
func (l *leadership) kernel() observe.Kernel {
	if l.env.set == nil {
		return observe.Kernel{}
	}
	return *observe.Read(l.env.set).Kernel
}

// mark is called twice. It counts operations for itself, so that the ratios to
// them hold even if this process was late to the window.
func (l *leadership) mark() {
	kernel := l.kernel()
	calls := kernel.RingCalls + kernel.FutexCalls
	if l.env.peerWakeCalls != nil {
		calls += l.env.peerWakeCalls()
	}
	l.begin, l.end = l.end, reading{
		wakeCalls: calls, wakes: kernel.RingWakes + kernel.FutexWakes, ringWakes: kernel.RingWakes,
		counters: l.Counters(), ops: l.env.board.totals().completed,
	}
}

func (l *leadership) stop() (f result.Figures, backend string, err error) {
	l.dismiss()
	<-l.served
	w := Window{Ops: l.end.ops - l.begin.ops, Counters: make(Counters), Completed: l.env.board.totals().completed}
	for name, n := range l.end.counters {
		w.Counters[name] = n - l.begin.counters[name]
	}
	f.WakeSyscallsPerOp = ratio(l.end.wakeCalls-l.begin.wakeCalls, w.Ops)
	f.RingShare = ratio(l.end.ringWakes-l.begin.ringWakes, l.end.wakes-l.begin.wakes)
	if err := l.Report(w, &f); err != nil {
		return f, "", err
	}
	backend, err = l.backend()
	return f, backend, err
}

// backend names what carried the wakes, judging by what happened.
func (l *leadership) backend() (string, error) {
	if l.env.peerBackend != "" {
		return l.env.peerBackend, nil
	}
	kernel, askedForRing := l.kernel(), l.env.Mode.Backend == wake.Ring
	for reason, times := range kernel.Fallbacks {
		if times > 0 && askedForRing {
			return "", fmt.Errorf("the ring was given up during the run: %v", reason)
		}
		if times > 0 && kernel.FutexWakes > 0 {
			return wake.Futex.String(), nil
		}
	}
	switch {
	case kernel.RingWakes > kernel.FutexWakes, kernel.RingWakes > 0 && askedForRing:
		return wake.Ring.String(), nil
	case kernel.FutexWakes > 0:
		return wake.Futex.String(), nil
	default:
		return result.ByRuntime, nil
	}
}

func (l *leadership) describe(client int) string {
	state := l.Describe(client)
	if client != NoClient || l.env.set == nil {
		return state
	}
	f := observe.Read(l.env.set)
	return fmt.Sprintf("%s; %d slots asleep; %d ring wakes, %d futex wakes, %d short submits",
		state, f.Waits.Asleep, f.Kernel.RingWakes, f.Kernel.FutexWakes, f.Kernel.ShortSubmits)
}
