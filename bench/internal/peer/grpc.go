//go:build linux

package peer

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
)

// GRPC makes each commit a unary call, whose messages are one field of bytes. Each worker
// has one connection, over a Unix socket. The handlers queue their requests for the leader.
type GRPC struct{}

const (
	grpcService = "wakeup.Bench"
	grpcMethod  = "Commit"
	// A fixed window also spares the pings with which gRPC would size it.
	grpcWindow = 16 << 20
	grpcBuffer = 256 << 10
)

// Size implements [commit.Carrier].
func (GRPC) Size(spec wakebench.Spec) (int, error) { return rendezvousSize(spec) }

// Open implements [commit.Carrier].
func (GRPC) Open(env *wakebench.Env) (commit.Channel, error) {
	r, err := openRendezvous(env)
	if err != nil || env.Host == wakebench.NoHost {
		return &grpcChannel{rendezvous: r}, err
	}
	conn, err := grpc.NewClient("unix-abstract:"+strings.TrimPrefix(r.address.Name, "@"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
		grpc.WithReadBufferSize(grpcBuffer), grpc.WithWriteBufferSize(grpcBuffer),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	return &grpcChannel{r, conn}, err
}

type grpcChannel struct {
	*rendezvous
	conn *grpc.ClientConn // nil in a process without clients
}

func (c *grpcChannel) Close() error {
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}

func (c *grpcChannel) Caller(int) (commit.Caller, error) { return &grpcCaller{conn: c.conn}, nil }

type grpcCaller struct {
	conn           *grpc.ClientConn
	request, reply wrapperspb.BytesValue
}

func (c *grpcCaller) Call(ctx context.Context, request, buf []byte) ([]byte, error) {
	c.request.Value = request
	err := c.conn.Invoke(ctx, "/"+grpcService+"/"+grpcMethod, &c.request, &c.reply)
	return append(buf, c.reply.GetValue()...), err
}

func (*grpcCaller) Surplus() bool { return false }

type grpcServer struct {
	*rendezvous
	queue chan *grpcCall // has room for every client
	taken []*grpcCall
}

type grpcCall struct {
	message  wrapperspb.BytesValue // the request, and then its reply
	answered chan struct{}
}

func (c *grpcChannel) Server() (commit.Server, error) {
	c.env.WakesWith("socket", func() uint64 { return 0 }) // gRPC does not count its writes
	return &grpcServer{rendezvous: c.rendezvous, queue: make(chan *grpcCall, c.env.Spec.Clients)}, nil
}

func (s *grpcServer) commit(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC gives the order
	call := &grpcCall{answered: make(chan struct{})}
	if err := decode(&call.message); err != nil {
		return nil, err
	}
	s.queue <- call
	<-call.answered
	return &call.message, nil
}

// Serve leaves the server running until the process exits, which is soon after.
func (s *grpcServer) Serve(ctx context.Context, handle func(commit.Batch) error) error {
	server := grpc.NewServer(
		grpc.NumStreamWorkers(uint32(s.env.Spec.Clients)), // so that no call has to grow a new stack
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		grpc.ReadBufferSize(grpcBuffer), grpc.WriteBufferSize(grpcBuffer), grpc.MaxRecvMsgSize(math.MaxInt32))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: grpcService, Methods: []grpc.MethodDesc{{MethodName: grpcMethod, Handler: s.commit}}}, nil)
	go func() { s.env.Fail(server.Serve(s.listener)) }()
	for {
		select {
		case call := <-s.queue:
			s.take(call)
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := handle(s); err != nil {
			return err
		}
	}
}

// take stands aside for the other handlers, as gather does, unless there can be none.
func (s *grpcServer) take(first *grpcCall) {
	if len(s.queue) == 0 && cap(s.queue) > 1 {
		runtime.Gosched()
	}
	for s.taken = append(s.taken[:0], first); len(s.queue) != 0; {
		s.taken = append(s.taken, <-s.queue)
	}
}

func (s *grpcServer) Len() int             { return len(s.taken) }
func (s *grpcServer) Request(i int) []byte { return s.taken[i].message.GetValue() }

func (s *grpcServer) Reply(i int, reply []byte) error {
	message := &s.taken[i].message
	message.Value = append(message.Value[:0], reply...)
	return nil
}

func (s *grpcServer) Release() error {
	for _, call := range s.taken {
		close(call.answered)
	}
	return nil
}

func (s *grpcServer) Describe(int) string { return fmt.Sprintf("%d calls are queued", len(s.queue)) }
