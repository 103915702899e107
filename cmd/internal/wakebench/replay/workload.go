//go:build linux

package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/sema"
)

const (
	recordsPerFlush = 1024
	// recordsPerCount is small enough that the slowest scan still shows progress.
	recordsPerCount = 16
	sendSize        = 1 << 20
	// endOfLog is the last position, which every sender must live to see.
	endOfLog = math.MaxUint64
)

type method uint8

const (
	byNothing method = iota
	byScan
	byRegistry
)

var methods = map[string]method{"none": byNothing, "scan": byScan, "registry": byRegistry}

// Workload is the replay workload.
type Workload struct{}

// Traits implements [wakebench.Workload].
func (Workload) Traits() wakebench.Traits {
	return wakebench.Traits{Name: result.Replay, Clientless: true}
}

// Size implements [wakebench.Workload].
func (Workload) Size(spec wakebench.Spec) (int, error) {
	if _, known := methods[spec.Variant]; !known {
		return 0, fmt.Errorf("--variant %q is unknown", spec.Variant)
	}
	n := spec.MaxSenders
	return sema.SetSize(n) + int(kinds)*cond.Size(n), errors.Join(
		wakebench.InRange("--max-senders", 1, math.MaxInt32, n),
		wakebench.InRange("--senders", 0, n, spec.Senders))
}

type instance struct {
	env        *wakebench.Env
	method     method
	set        *sema.Set
	registries [kinds]*cond.Registry
	slots      []senderSlot
	positions  [kinds]struct {
		_ [64]byte
		atomic.Uint64
		_ [56]byte
	}
	senders []sender
	running sync.WaitGroup
}

type sender struct {
	slot *sema.Slot
	kind kind
	seen atomic.Uint64
}

// Open implements [wakebench.Workload].
func (Workload) Open(env *wakebench.Env) (_ wakebench.Instance, err error) {
	in := &instance{env: env, method: methods[env.Spec.Variant]}
	if in.set, err = env.OpenSet(env.Spec.MaxSenders, wakebench.LeaderWakes); err != nil {
		return nil, err
	}
	for k, name := range [kinds]string{logical: "replay.replayed", physical: "replay.flushed"} {
		if in.registries[k], err = cond.Open(in.set, name); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *instance) Client(context.Context, int) (wakebench.Client, error) {
	return nil, errors.New("replay has no clients")
}

func (in *instance) Lead(context.Context) (_ wakebench.Leader, err error) {
	in.slots = make([]senderSlot, in.env.Spec.MaxSenders)
	in.senders = make([]sender, in.env.Spec.Senders)
	for i := range in.senders {
		s := &in.senders[i]
		if s.slot, err = in.set.Acquire(in.env.Mode.Sleep); err != nil {
			return nil, fmt.Errorf("sender %d: %w", i, err)
		}
		s.kind = kind(i % int(kinds))
		in.slots[i].occupy(s.slot.ID(), s.kind)
	}
	return in, nil
}

func (in *instance) Serve(ctx context.Context) error {
	// Only the last wake ends a sender, so a lost one hangs the run, and the
	// watchdog reports it.
	sending, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	defer dismiss()
	for i := range in.senders {
		in.running.Go(func() {
			if err := in.send(sending, i); err != nil && sending.Err() == nil {
				in.env.Fail(fmt.Errorf("sender %d: %w", i, err))
			}
		})
	}
	err := errors.Join(in.replay(ctx), in.advance(physical, endOfLog), in.advance(logical, endOfLog))
	if err != nil || in.method == byNothing {
		dismiss()
	}
	in.running.Wait()
	return err
}

func (in *instance) replay(ctx context.Context) error {
	var records [recordsPerFlush][wal.RecordSize]byte
	for i := range records {
		wal.Record{Transaction: uint64(i)}.Encode(&records[i], uint64(i*wal.RecordSize))
	}
	var stopped atomic.Bool
	defer context.AfterFunc(ctx, func() { stopped.Store(true) })()

	for n := uint64(0); !stopped.Load(); in.env.Count(recordsPerCount) {
		if n%recordsPerFlush == 0 {
			if err := in.advance(physical, (n+recordsPerFlush)*wal.RecordSize); err != nil {
				return err
			}
		}
		for range recordsPerCount {
			i := n % recordsPerFlush
			if _, err := wal.Decode(&records[i], i*wal.RecordSize); err != nil {
				return err
			}
			n++
			if err := in.advance(logical, n*wal.RecordSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// advance moves the position that one kind of sender follows, and wakes them.
func (in *instance) advance(k kind, pos uint64) error {
	in.positions[k].Store(pos)
	switch in.method {
	case byScan:
		return in.scan(k)
	case byRegistry:
		in.registries[k].Broadcast()
	}
	return nil
}

func (in *instance) send(ctx context.Context, index int) (err error) {
	s := &in.senders[index]
	position, registry := &in.positions[s.kind], in.registries[s.kind].With(s.slot)
	due := func() bool { return position.Load()-s.seen.Load() >= sendSize }
	for err == nil && s.seen.Load() != endOfLog {
		if in.method == byScan {
			err = in.slots[index].wait(ctx, s.slot, due)
		} else {
			err = registry.Wait(ctx, due)
		}
		s.seen.Store(position.Load())
	}
	return err
}

func (in *instance) Ready(context.Context) error { return nil }

func (in *instance) Counters() wakebench.Counters { return nil }

func (in *instance) Report(wakebench.Window, *result.Figures) error { return nil }

func (in *instance) Describe(int) string {
	unfinished := 0
	for i := range in.senders {
		if in.senders[i].seen.Load() != endOfLog {
			unfinished++
		}
	}
	return fmt.Sprintf("replayed to %#x, flushed to %#x; %d of %d senders have not seen the end of the log",
		in.positions[logical].Load(), in.positions[physical].Load(), unfinished, len(in.senders))
}

func (in *instance) Close() error { return nil }
