package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/wakeup/wakeup/internal/kind"
)

// Config describes a pipeline. A zero field takes its default. Every process gives the
// same limits.
type Config struct {
	// MaxClients is how many Clients can be connected at once, over all processes. A
	// process needs only one. The default is 16, and the most 4,096.
	MaxClients int
	// MaxInFlight is how many requests a Client can have between submission and the
	// return of Call or Reap. They are counted from the oldest that a leader has not
	// released. The default is 4,096, and the most 1<<24.
	MaxInFlight int
	// MaxRequest and MaxReply bound the length of each. The default is 64 KiB, and the
	// most 1 GiB.
	MaxRequest, MaxReply int
	// Buffer is the room that each Client has for the bytes of its requests, and again
	// for those of its replies. It must hold the longest of either. The default is
	// 1 MiB, or that length if it is more; the most is 2 GiB.
	//
	// A request that does not fit waits for room, and later ones wait behind it. A
	// reply that does not fit stays in the leader's memory until it does, so a Client
	// that is slow or stopped holds up nobody else. The leader then keeps that Client's
	// replies and no others: at most MaxInFlight * (MaxReply + 400) bytes.
	Buffer int

	// MaxBatch and MaxBatchBytes cap the requests in a batch, and their total length; but
	// a batch always has one. Clients take turns to go first. The default MaxBatch is 4,096,
	// or MaxInFlight if that is more; by default only the Buffers limit the bytes. Like
	// Priority, they are for this opener's leaders, and need not be the same as another's.
	MaxBatch, MaxBatchBytes int
	// Priority, from 0 to 2^32-1, decides which standby takes a lead that falls vacant: the
	// one with the highest, or another if that has not in 200 ms. It displaces no leader. For
	// a rolling upgrade, start a standby with a higher one, and then cancel the leader.
	Priority int

	// Errors lists the errors that errors.Is can still find in a leader's, after that
	// has passed through a segment as a [shm.PeerError]. This library's and context's
	// need no listing. They are told apart by their messages. One error can match up to
	// four that are listed, and each match costs 4 bytes of its text.
	Errors []error
}

const maxClients = 4096

func (cfg Config) withDefaults() (Config, error) {
	cfg.MaxClients = cmp.Or(cfg.MaxClients, 16)
	cfg.MaxInFlight = cmp.Or(cfg.MaxInFlight, 4096)
	cfg.MaxBatch = cmp.Or(cfg.MaxBatch, max(4096, cfg.MaxInFlight))
	cfg.MaxRequest = cmp.Or(cfg.MaxRequest, 64<<10)
	cfg.MaxReply = cmp.Or(cfg.MaxReply, 64<<10)
	longest := max(cfg.MaxRequest, cfg.MaxReply)
	cfg.Buffer = cmp.Or(cfg.Buffer, max(1<<20, longest))
	err := cmp.Or(
		within("MaxClients", cfg.MaxClients, maxClients),
		within("MaxInFlight", cfg.MaxInFlight, 1<<24),
		within("MaxRequest", cfg.MaxRequest, 1<<30),
		within("MaxReply", cfg.MaxReply, 1<<30),
		within("Buffer", cfg.Buffer, 2<<30),
		within("MaxBatch", cfg.MaxBatch, math.MaxInt),
		within("MaxBatchBytes", cfg.MaxBatchBytes, math.MaxInt),
		within("Priority", cfg.Priority, math.MaxUint32),
	)
	if err == nil && cfg.Buffer < longest {
		err = fmt.Errorf("a Buffer of %d cannot hold both a MaxRequest of %d and a MaxReply of %d", cfg.Buffer, cfg.MaxRequest, cfg.MaxReply)
	}
	return cfg, err
}

func within(field string, value, most int) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s is %d, outside 0 to %d", field, value, most)
	}
	return nil
}

func (cfg Config) kind() kind.Kind {
	limits := kind.Limits{uint64(cfg.MaxClients), uint64(cfg.MaxInFlight), uint64(cfg.MaxRequest), uint64(cfg.MaxReply), uint64(cfg.Buffer)}
	return kind.Kind{Family: kind.Pipeline, Limits: limits}
}

// ClientConfig describes a Client.
type ClientConfig struct {
	// Timeout, unless it is zero, ends each request with [ErrTimeout] that long after
	// its Call or Submit began; on a busy Client, up to a 64th later. It costs far less
	// than a context with a deadline does.
	Timeout time.Duration
	// Retry gives the next leader each request that one took, and did not answer before it died or
	// returned. The request keeps its place in the Client's order and its [ID], by which a leader
	// can apply it exactly once. Its caller goes on waiting, and if it gives up, gets [ErrOutcomeUnknown].
	// A leader's error is an answer, and is not retried.
	//
	// A request may be what kills its leaders. So after the tenth, it ends with [ErrLeaderGone], as do
	// the Client's others that those had taken.
	Retry bool
}

func (cfg ClientConfig) validate() error {
	if cfg.Timeout < 0 {
		return errors.New("the Timeout is below zero")
	}
	return nil
}
