//go:build linux

package peer

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cloudwego/shmipc-go"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// Shmipc carries requests over github.com/cloudwego/shmipc-go, as its authors
// advise for speed: a session in a memfd for each worker, streams that stay
// open, slices that hold a whole message, and the calls that do not copy. Each
// stream has one slice, which goes back and forth and is never freed.
//
// A run fails if anything went through shmipc's socket instead.
type Shmipc struct {
	// Batched lets callers that are ready together share a message. Otherwise
	// each has a stream to itself, as in shmipc's examples.
	Batched bool
}

// sharedMessage is the size at which a message takes no more requests.
const sharedMessage = 256 << 10

func longest(spec wakebench.Spec) int { return max(commit.RequestSize(spec), commit.ReplySize(spec)) }

// perMessage returns the most requests that a message holds.
func (s Shmipc) perMessage(spec wakebench.Spec) int {
	if !s.Batched {
		return 1
	}
	return min(spec.ClientsPerHost(), sharedMessage/longest(spec)+1)
}

// memory returns the size of a slice, and of a session's slices together.
func (s Shmipc) memory(spec wakebench.Spec) (slice, total int) {
	const (
		sliceHeader = 20
		cacheLine   = 64
		spare       = 8       // shmipc never hands out its last slice
		least       = 1 << 20 // that it accepts
	)
	stride := (sliceHeader + s.perMessage(spec)*(frameHeader+longest(spec)) + cacheLine - 1) &^ (cacheLine - 1)
	return stride - sliceHeader, max((spec.ClientsPerHost()+spare)*stride, least)
}

// Size implements [commit.Carrier].
func (s Shmipc) Size(spec wakebench.Spec) (int, error) {
	if _, total := s.memory(spec); uint64(total) > math.MaxUint32 {
		return 0, fmt.Errorf("mode %s would need %d MiB for each worker, and is limited to 4 GiB", spec.Mode, total>>20)
	}
	return rendezvousSize(spec)
}

func (s Shmipc) config(spec wakebench.Spec) *shmipc.Config {
	slice, total := s.memory(spec)
	config := shmipc.DefaultConfig()
	config.MemMapType = shmipc.MemMapTypeMemFd
	config.ShareMemoryPathPrefix, config.QueuePath = "wakeup-bench", "wakeup-bench-queue" // only the memfds' labels
	config.ShareMemoryBufferCap = uint32(total)
	config.BufferSliceSizes = []*shmipc.SizePercentPair{{Size: uint32(slice), Percent: 100}}
	config.QueueCap = max(config.QueueCap, uint32(8*spec.ClientsPerHost())) // a full queue costs a 10 ms sleep
	config.InitializeTimeout = time.Minute
	return config
}

// Open implements [commit.Carrier].
func (s Shmipc) Open(env *wakebench.Env) (commit.Channel, error) {
	const silent = 5 // it would log every session's end to standard output
	shmipc.SetLogLevel(silent)
	r, err := openRendezvous(env)
	if err != nil {
		return nil, err
	}
	return &shmipcChannel{rendezvous: r, config: s.config(env.Spec), perMessage: s.perMessage(env.Spec)}, nil
}

type shmipcChannel struct {
	*rendezvous
	config     *shmipc.Config
	perMessage int

	// These are set by the first Caller: the handshake needs a leader that is
	// serving, and without workers that comes after Open.
	manager *shmipc.SessionManager
	session *shmipc.Session
	pool    messagePool

	server *shmipcServer // in the leader's process
}

func (c *shmipcChannel) Caller(int) (_ commit.Caller, err error) {
	if c.manager == nil {
		config := shmipc.DefaultSessionManagerConfig()
		config.Config, config.Network, config.Address = c.config, c.address.Net, c.address.Name
		if c.manager, err = shmipc.NewSessionManager(config); err != nil {
			return nil, err
		}
	}
	stream, err := c.manager.GetStream()
	if err != nil {
		return nil, err
	}
	c.session = stream.Session()
	if c.perMessage == 1 {
		return streamCaller{stream}, nil
	}
	c.pool.limit, c.pool.free = c.perMessage, append(c.pool.free, &message{stream: stream})
	return &sharingCaller{&c.pool, newMailbox()}, nil
}

var errFellBack = errors.New("shmipc fell back to its socket")

// Close leaves the sessions to end with their workers, which is soon after. The
// leader stays until then, or shmipc would unmap what their checks are reading.
func (c *shmipcChannel) Close() error {
	if c.server != nil && c.env.Host == wakebench.NoHost {
		c.server.outliveWorkers()
	}
	if c.session == nil {
		return nil
	}
	_, trouble, _ := c.session.GetMetrics()
	if n := trouble.FallbackWriteCount + trouble.FallbackReadCount; n > 0 {
		return fmt.Errorf("%w for %d messages", errFellBack, n)
	}
	return nil
}

// writeFrame copies a request straight into the stream's shared memory.
func writeFrame(stream *shmipc.Stream, request []byte) error {
	frame, err := stream.BufferWriter().Reserve(frameHeader + len(request))
	if err == nil {
		appendFrame(frame[:0], request)
	}
	return err
}

// readMessage waits for the stream's one message, and returns it in place.
func readMessage(stream *shmipc.Stream) (frames []byte, err error) {
	reader := stream.BufferReader()
	if _, err := reader.Peek(1); err != nil {
		return nil, err
	}
	return reader.ReadBytes(reader.Len())
}
