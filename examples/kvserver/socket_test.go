//go:build linux

package main

// This is the benchmark's baseline: the same workers and writer, with one Unix socket
// for each worker in place of the pipeline. Each side sends all that it has in one write,
// and reads through a buffer. It pays for no timeout, no retry and no standby, and a
// broken connection ends the worker.

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/pipeline"
)

// socketVariable, in a test server's environment, gives its children the roles below.
const socketVariable = "KVSERVER_TEST_SOCKET"

// socketAddr is abstract, and as much one server's own as its segment's name is.
func socketAddr() string { return "@" + os.Getenv("KVSERVER_SEGMENT") }

// A frame is a tag, a length and that many bytes. A reply has its request's tag.
const (
	frameHeader = 4 + 4
	socketRead  = 64 << 10
)

func appendFrame(out []byte, tag uint32, data []byte) []byte {
	out = binary.LittleEndian.AppendUint32(out, tag)
	return append(binary.LittleEndian.AppendUint32(out, uint32(len(data))), data...)
}

func readFrame(in *bufio.Reader) (tag uint32, data []byte, err error) {
	header, err := in.Peek(frameHeader)
	if err != nil {
		return 0, nil, err
	}
	tag, data = binary.LittleEndian.Uint32(header), make([]byte, binary.LittleEndian.Uint32(header[4:]))
	_, _ = in.Discard(frameHeader) // it is in the buffer
	_, err = io.ReadFull(in, data)
	return tag, data, err
}

// A socketClient is shared by all of a worker's callers.
type socketClient struct {
	conn   net.Conn
	queued chan struct{} // holds a value once out is not empty

	mu      sync.Mutex
	out     []byte
	replies []chan []byte // by tag
	free    []uint32      // tags; the latest is reused first, which keeps the table of replies small
}

func runSocketWorker(ctx context.Context, opts options, _ *pipeline.Pipeline) error {
	conn, err := net.Dial("unix", socketAddr())
	if err != nil {
		return err
	}
	c := &socketClient{conn: conn, queued: make(chan struct{}, 1)}
	go func() { log.Fatal(c.send()) }()
	go func() { log.Fatal(c.receive()) }()
	return serveHTTP(ctx, opts, routes(c.call))
}

func (c *socketClient) call(_ context.Context, request, _ []byte) ([]byte, error) {
	c.mu.Lock()
	if len(c.free) == 0 {
		c.free, c.replies = append(c.free, uint32(len(c.replies))), append(c.replies, make(chan []byte, 1))
	}
	tag := c.free[len(c.free)-1]
	c.free, c.out = c.free[:len(c.free)-1], appendFrame(c.out, tag, request)
	replied := c.replies[tag]
	c.mu.Unlock()
	offer(c.queued, struct{}{})

	reply := <-replied
	c.mu.Lock()
	c.free = append(c.free, tag)
	c.mu.Unlock()
	return reply, nil
}

func (c *socketClient) send() error {
	for spare := []byte(nil); ; {
		<-c.queued
		runtime.Gosched() // callers that are ready to run can share this write
		c.mu.Lock()
		c.out, spare = spare[:0], c.out
		c.mu.Unlock()
		if len(spare) > 0 {
			if _, err := c.conn.Write(spare); err != nil {
				return err
			}
		}
	}
}

func (c *socketClient) receive() error {
	for in := bufio.NewReaderSize(c.conn, socketRead); ; {
		tag, reply, err := readFrame(in)
		if err != nil {
			return err
		}
		c.mu.Lock()
		replied := c.replies[tag]
		c.mu.Unlock()
		replied <- reply
	}
}

// A socketPeer is the writer's end of a worker's connection.
type socketPeer struct {
	conn net.Conn
	out  []byte
}

type socketRequest struct {
	peer        *socketPeer
	tag         uint32
	id          pipeline.ID
	data, reply []byte
	released    bool
}

// A socketQueue holds the requests that have been read and not taken.
type socketQueue struct {
	arrived chan struct{}
	mu      sync.Mutex
	waiting []socketRequest
}

func runSocketWriter(ctx context.Context, opts options, _ *pipeline.Pipeline) error {
	listener, err := net.Listen("unix", socketAddr())
	fmt.Print(ready)
	if errors.Is(err, syscall.EADDRINUSE) {
		<-ctx.Done() // this is the second writer
		return nil
	} else if err != nil {
		return err
	}
	db, err := openDB(opts.db)
	if err != nil {
		return err
	}
	defer db.Close()
	queue := &socketQueue{arrived: make(chan struct{}, 1)}
	go func() {
		for worker := uint64(0); ; worker++ {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go queue.fill(&socketPeer{conn: conn}, worker)
		}
	}()
	for b, cfg := new(socketBatch), pipelineConfig(opts); ; {
		if b.requests = queue.take(b.requests[:0], cfg); len(b.requests) == 0 {
			select {
			case <-queue.arrived:
			case <-ctx.Done():
				return nil
			}
		} else if err := answer(db, b); err != nil {
			return err
		} else if err := b.ReleaseAnswered(); err != nil {
			return err
		}
	}
}

// fill queues together all the requests that one read brought.
func (q *socketQueue) fill(peer *socketPeer, worker uint64) {
	in, run := bufio.NewReaderSize(peer.conn, socketRead), uint64(time.Now().UnixNano())
	var read []socketRequest
	for serial := uint64(0); ; serial++ {
		tag, data, err := readFrame(in)
		if err != nil {
			return
		}
		r := socketRequest{peer: peer, tag: tag, data: data}
		binary.BigEndian.PutUint64(r.id[0:], run)
		binary.BigEndian.PutUint64(r.id[8:], uint64(tag)*maxWorkers+worker)
		binary.BigEndian.PutUint64(r.id[16:], serial)
		if read = append(read, r); in.Buffered() == 0 {
			q.mu.Lock()
			q.waiting, read = append(q.waiting, read...), read[:0]
			q.mu.Unlock()
			offer(q.arrived, struct{}{})
		}
	}
}

func (q *socketQueue) take(into []socketRequest, cfg pipeline.Config) []socketRequest {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for size := 0; n < min(len(q.waiting), cfg.MaxBatch) && size < cfg.MaxBatchBytes; n++ {
		size += len(q.waiting[n].data)
	}
	into = append(into, q.waiting[:n]...)
	q.waiting = append(q.waiting[:0], q.waiting[n:]...)
	return into
}

type socketBatch struct{ requests []socketRequest }

func (b *socketBatch) Len() int                     { return len(b.requests) }
func (b *socketBatch) Request(i int) []byte         { return b.requests[i].data }
func (b *socketBatch) ID(i int) pipeline.ID         { return b.requests[i].id }
func (*socketBatch) Deadline(int) (time.Time, bool) { return time.Time{}, false }
func (b *socketBatch) Fail(i int, err error) {
	b.requests[i].reply = newReply(http.StatusInternalServerError, err.Error())
}

func (b *socketBatch) Reply(i int, reply []byte) error {
	b.requests[i].reply = reply // the writer makes a new one each time
	return nil
}

// ReleaseAnswered makes one write to each worker that has a reply.
func (b *socketBatch) ReleaseAnswered() error {
	for i := range b.requests {
		if r := &b.requests[i]; r.reply != nil && !r.released {
			r.peer.out, r.released = appendFrame(r.peer.out, r.tag, r.reply), true
		}
	}
	for i := range b.requests {
		if peer := b.requests[i].peer; len(peer.out) > 0 {
			if _, err := peer.conn.Write(peer.out); err != nil {
				return err
			}
			peer.out = peer.out[:0]
		}
	}
	return nil
}
