//go:build linux

package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/commit"
	"github.com/wakeup/wakeup/shm"
)

// Socket gives each worker process one Unix socket to the leader. A message is
// a client's index, and both directions are batched: a worker writes all the
// commits that have gathered since its last write, and the leader writes once
// per worker and group.
type Socket struct{}

const (
	messageSize = 4
	readSize    = 64 << 10
)

// Size implements [commit.Transport].
func (Socket) Size(wakebench.Spec) (int, error) { return shm.SizeOf[uint64](1), nil }

// Open implements [commit.Transport].
func (Socket) Open(env *wakebench.Env) (commit.Link, error) {
	name, err := shm.Slice[uint64](env.Segment, "socket.name", 1)
	if err != nil {
		return nil, err
	}
	if env.Role == wakebench.RoleLeader {
		name[0] = rand.Uint64()
	}
	address := fmt.Sprintf("@wakeup-bench-%x", name[0]) // abstract, so it leaves no file
	l := &socketLink{env: env, outgoing: newBacklog()}
	l.open, l.close = context.WithCancel(context.Background())
	if env.Role == wakebench.RoleLeader {
		if l.listener, err = net.Listen("unix", address); err != nil {
			return nil, err
		}
		context.AfterFunc(l.open, func() { l.listener.Close() })
	}
	if env.Host != wakebench.NoHost {
		conn, err := net.Dial("unix", address)
		if err != nil {
			return nil, err
		}
		l.inboxes = newInboxes(env.Spec.ClientRange(env.Host))
		l.start(func() error { return l.sendCommits(conn) })
		l.start(func() error { return l.receive(conn, l.deliver) })
	}
	return l, nil
}

type socketLink struct {
	env      *wakebench.Env
	open     context.Context
	close    context.CancelFunc
	listener net.Listener // in the leader's process
	outgoing *backlog
	inboxes  inboxes
}

func (l *socketLink) Close() error {
	l.close()
	return nil
}

// start runs a loop whose failure, other than by a close, fails the run.
func (l *socketLink) start(loop func() error) {
	go func() {
		if err := loop(); l.open.Err() == nil && !errors.Is(err, io.EOF) {
			l.env.Fail(err)
		}
	}()
}

// receive hands over the whole messages of each read.
func (l *socketLink) receive(conn net.Conn, handle func(clients []uint32) error) error {
	context.AfterFunc(l.open, func() { conn.Close() })
	buf := make([]byte, readSize)
	var clients []uint32
	for held := 0; ; {
		n, err := conn.Read(buf[held:])
		if err != nil {
			return err
		}
		data := buf[:held+n]
		for clients = clients[:0]; len(data) >= messageSize; data = data[messageSize:] {
			clients = append(clients, binary.LittleEndian.Uint32(data))
		}
		held = copy(buf, data)
		if err := handle(clients); err != nil {
			return err
		}
	}
}

func (l *socketLink) sendCommits(conn net.Conn) (err error) {
	var clients []uint32
	var buf []byte
	for {
		if clients, err = l.outgoing.take(l.open, clients[:0]); err != nil {
			return err
		}
		buf = buf[:0]
		for _, client := range clients {
			buf = binary.LittleEndian.AppendUint32(buf, client)
		}
		if _, err := conn.Write(buf); err != nil {
			return err
		}
	}
}

func (l *socketLink) deliver(clients []uint32) error {
	for _, client := range clients {
		if err := l.inboxes.deliver(int(client)); err != nil {
			return err
		}
	}
	return nil
}

type socketWaiter struct {
	inbox
	outgoing *backlog
	client   uint32
}

func (l *socketLink) Waiter(client int) (commit.Waiter, error) {
	return &socketWaiter{l.inboxes.of(client), l.outgoing, uint32(client)}, nil
}

func (w *socketWaiter) Commit(ctx context.Context) error {
	w.outgoing.add(w.client)
	return w.wait(ctx)
}

type socketAcknowledger struct {
	incoming *backlog
	workers  []worker
	workerOf []*worker // by client
	writes   atomic.Uint64
}

type worker struct {
	conn net.Conn // set before the worker's first commit is added to incoming
	acks []byte
}

func (l *socketLink) Acknowledger() (commit.Acknowledger, error) {
	spec := l.env.Spec
	a := &socketAcknowledger{incoming: newBacklog(), workers: make([]worker, spec.Hosts())}
	for host := range a.workers {
		for client, end := spec.ClientRange(host); client < end; client++ {
			a.workerOf = append(a.workerOf, &a.workers[host])
		}
	}
	l.env.WakesWith("socket", a.writes.Load)
	l.start(func() error {
		for {
			conn, err := l.listener.Accept()
			if err != nil {
				return err
			}
			l.start(func() error { return l.receive(conn, a.collector(conn)) })
		}
	})
	return a, nil
}

// collector queues a connection's commits. The first tells which worker it is.
func (a *socketAcknowledger) collector(conn net.Conn) func([]uint32) error {
	known := false
	return func(clients []uint32) error {
		if !known && len(clients) > 0 {
			a.workerOf[clients[0]].conn, known = conn, true
		}
		a.incoming.add(clients...)
		return nil
	}
}

func (a *socketAcknowledger) Take(ctx context.Context, group []uint32) ([]uint32, error) {
	return a.incoming.take(ctx, group)
}

func (a *socketAcknowledger) Acknowledge(group []uint32) error {
	for _, client := range group {
		w := a.workerOf[client]
		w.acks = binary.LittleEndian.AppendUint32(w.acks, client)
	}
	for i := range a.workers {
		if w := &a.workers[i]; len(w.acks) > 0 {
			if _, err := w.conn.Write(w.acks); err != nil {
				return err
			}
			w.acks = w.acks[:0]
			a.writes.Add(1)
		}
	}
	return nil
}

func (a *socketAcknowledger) Describe(int) string {
	return fmt.Sprintf("the leader made %d writes", a.writes.Load())
}

// A backlog gathers clients for one goroutine, which takes them all at once.
type backlog struct {
	mu      sync.Mutex
	clients []uint32
	stirred chan struct{} // signalled when clients stops being empty
}

func newBacklog() *backlog { return &backlog{stirred: make(chan struct{}, 1)} }

func (b *backlog) add(clients ...uint32) {
	b.mu.Lock()
	wasEmpty := len(b.clients) == 0
	b.clients = append(b.clients, clients...)
	b.mu.Unlock()
	if wasEmpty {
		select {
		case b.stirred <- struct{}{}:
		default:
		}
	}
}

// take waits for a client, and appends all of them to the empty slice into.
func (b *backlog) take(ctx context.Context, into []uint32) ([]uint32, error) {
	for {
		b.mu.Lock()
		into, b.clients = append(into, b.clients...), b.clients[:0]
		b.mu.Unlock()
		if len(into) > 0 {
			return into, nil
		}
		select {
		case <-b.stirred:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
