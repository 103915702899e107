//go:build linux

package wakebench

import (
	"context"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/observe"
)

// A Workload is something to measure. Every process of a run has the same
// Workload, and opens its own Instance over the run's segment.
type Workload interface {
	// Traits tells the runner how to treat the workload.
	Traits() Traits
	// Size returns how many bytes the workload's regions of the segment need,
	// its semaphore set included. The runner adds room for their bookkeeping.
	// It is called before any run starts, so an error refuses the spec.
	Size(spec Spec) (int, error)
	// Open opens the workload's shared state. The leader's process calls it
	// before any other does. It should start nothing, since the supervisor
	// calls it too when it exports metrics.
	Open(env *Env) (Instance, error)
}

// Traits are the fixed properties of a workload.
type Traits struct {
	Name string
	// Clientless says that the leader does the measured work itself and
	// announces it with [Env.Count]. Such a run has no workers.
	Clientless bool
	// Yields makes each client yield between operations, as a network round
	// trip would make it.
	Yields bool
	// PeerModes names modes, beyond this library's, that the workload offers.
	PeerModes []string
	// Routes are the values of [Spec.Via], the default first.
	Routes []string
}

// An Instance is one process's view of a running workload.
type Instance interface {
	// Client makes the client with the given index, counted over all
	// processes. All of a process's clients are made before any starts.
	Client(ctx context.Context, index int) (Client, error)
	// Lead is called once, in the leader's process, before workers exist.
	Lead(ctx context.Context) (Leader, error)
	// Close is called after every client of this process is closed, and after
	// the leader has reported.
	Close() error
}

// Observed is an Instance that has primitives to export, besides the set.
type Observed interface {
	// Primitives returns them by the names that label their metrics.
	Primitives() map[string]observe.Source
}

// A Client does one operation at a time, on a goroutine of its own.
type Client interface {
	// Do runs one operation and checks its outcome. An error fails the run.
	// The context is the client's own, and can be cancelled.
	Do(ctx context.Context) error
	// SinceRelease returns the nanoseconds from when a leader began to release
	// the last operation until now, a reading of [Now]. It returns false if
	// that is not known. Only sampled operations are asked.
	SinceRelease(now int64) (int64, bool)
	// Close is called once the leader has stopped. It reports what a sound
	// run does not leave behind, such as a token.
	Close() error
}

// Driven is an Instance that can run a spec that is [Spec.Async].
type Driven interface {
	// Driver is called once in each process with clients, in place of
	// [Instance.Client].
	Driver() (Driver, error)
}

// A Driver keeps an operation in flight for each client of one process, on one
// goroutine. It takes and returns clients in bulk, by their indices.
type Driver interface {
	// Start begins an operation for each of the clients, which have none going.
	Start(ctx context.Context, clients []uint32) error
	// Reap waits for an operation to complete, checks the outcome of all that
	// have, and appends their clients to done. An error fails the run.
	Reap(ctx context.Context, done []uint32) ([]uint32, error)
	// SinceRelease and Close are as in [Client].
	SinceRelease(client uint32, now int64) (int64, bool)
	Close() error
}

// A Leader is the part of a workload that runs only in the leader's process.
// Its other methods are called while Serve runs, except for Report.
type Leader interface {
	// Serve does the leader's work until ctx is cancelled, which happens once
	// all clients have drained. Returning any error but the context's fails
	// the run. A leader with nothing to do may return nil at once.
	Serve(ctx context.Context) error
	// Ready blocks until the run may start. The runner sets it no time limit.
	Ready(ctx context.Context) error
	// Counters reads the workload's own counters, for [Window].
	Counters() Counters
	// Report is called after Serve has returned. It makes the final checks
	// and fills in the figures that only the workload knows. The runner sets
	// throughput, totals, latencies, wake syscalls and use of resources.
	Report(w Window, figures *result.Figures) error
	// Describe says what the workload knows of a stuck client, or of its own
	// state if client is [NoClient]. It must not block.
	Describe(client int) string
}

// NoClient asks [Leader.Describe] about the leader itself.
const NoClient = -1

// Counters are named totals that only rise.
type Counters map[string]uint64

// A Window is the measured part of a run.
type Window struct {
	// Ops is how many operations completed in the window, and Counters how
	// much each of the leader's counters rose meanwhile.
	Ops      uint64
	Counters Counters
	// Completed counts the operations of the whole run, warm-up included.
	Completed uint64
}

// PerOp returns the named counter's rise for each operation.
func (w Window) PerOp(name string) float64 { return ratio(w.Counters[name], w.Ops) }

// Ratio returns one counter's rise divided by another's, or 0 if that is 0.
func (w Window) Ratio(num, den string) float64 { return ratio(w.Counters[num], w.Counters[den]) }

func ratio(num, den uint64) float64 {
	if den == 0 {
		return 0
	}
	return float64(num) / float64(den)
}
