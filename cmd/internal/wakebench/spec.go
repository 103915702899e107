//go:build linux

package wakebench

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A Spec describes one run. Every process of the run gets a copy.
type Spec struct {
	Workload string
	Mode     string
	Variant  string
	// Via is the route that an operation takes, in a workload that has routes.
	Via string
	// Payload is the bytes in each request.
	Payload int
	Clients int
	// Procs is the number of workers, at most Clients. With none, the clients
	// run in the leader's process.
	Procs      int
	MaxSenders int
	// CPUs, if not zero, confines the run to so many processors.
	CPUs int
	Settings
}

// Settings are the same for all runs of a plan. Those that a workload ignores
// are zero.
type Settings struct {
	Duration time.Duration
	Warmup   time.Duration
	// Transactions, if not zero, ends the window after at least that many
	// operations, in place of Duration.
	Transactions uint64
	// Watchdog is how long a run may go without progress.
	Watchdog time.Duration
	// Rate is the operations started per second; 0 is a closed loop.
	Rate float64
	// ShortSubmits is the probability that a ring is made to take only part of
	// a batch.
	ShortSubmits float64
	// Timeout, if not zero, is given to every operation.
	Timeout time.Duration
	// Think is how long each client of a closed loop sleeps between operations.
	Think time.Duration
	// Reply is the bytes in each reply.
	Reply int
	// PSS asks for memory with shared pages counted once, which takes milliseconds for each process.
	PSS bool

	Flush time.Duration
	Hold  time.Duration
	// LockWait, if not zero, sends every commit to a group, whose leader waits that long for the lock.
	LockWait time.Duration
	WAL      string

	Standbys     int
	StandbyNames string
	Level        string
	Listen       string
	Senders      int
}

// Hosts returns how many processes have clients.
func (s Spec) Hosts() int { return max(s.Procs, 1) }

// ClientRange returns the indices, from first up to but not including end, of
// the clients in one of the [Spec.Hosts].
func (s Spec) ClientRange(host int) (first, end int) {
	return host * s.Clients / s.Hosts(), (host + 1) * s.Clients / s.Hosts()
}

// ClientsPerHost returns the most clients that any one process has.
func (s Spec) ClientsPerHost() int { return (s.Clients + s.Hosts() - 1) / s.Hosts() }

// Async reports whether one [Driver] in each process stands for its clients.
func (s Spec) Async() bool { return s.Via == result.ViaAsync }

// String names the run for a person.
func (s Spec) String() string {
	name := s.Workload + " " + s.Mode
	if s.Variant != "" {
		name += " " + s.Variant
	}
	if s.Via != "" {
		name += " via " + s.Via
	}
	if s.Payload > 0 {
		name += fmt.Sprintf(", %d bytes", s.Payload)
	}
	if s.CPUs > 0 {
		name += fmt.Sprintf(", %d cpus", s.CPUs)
	}
	if s.Clients == 0 {
		return fmt.Sprintf("%s, %d slots", name, s.MaxSenders)
	}
	return fmt.Sprintf("%s, %d clients, %d procs", name, s.Clients, s.Procs)
}

func (s Spec) resultCase(backend string) result.Case {
	return result.Case{
		Workload:   s.Workload,
		Mode:       s.Mode,
		Variant:    s.Variant,
		Via:        s.Via,
		Payload:    s.Payload,
		Backend:    backend,
		Clients:    s.Clients,
		Procs:      s.Procs,
		CPUs:       cmp.Or(s.CPUs, runtime.NumCPU()),
		MaxSenders: s.MaxSenders,
		Settings: result.Settings{
			DurationSec:  s.Duration.Seconds(),
			WarmupSec:    s.Warmup.Seconds(),
			FlushUS:      result.Micros(s.Flush),
			HoldUS:       result.Micros(s.Hold),
			LockWaitUS:   result.Micros(s.LockWait),
			TimeoutUS:    result.Micros(s.Timeout),
			ThinkUS:      result.Micros(s.Think),
			Reply:        s.Reply,
			Transactions: s.Transactions,
			Rate:         s.Rate,
			WAL:          s.WAL,
			Standbys:     s.Standbys,
			StandbyNames: s.StandbyNames,
			Level:        s.Level,
			Senders:      s.Senders,
		},
	}
}
