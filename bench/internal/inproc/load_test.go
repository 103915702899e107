package inproc

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

var queues = map[string]func() Queue{"wakeup": Wakeup, "etcd": Etcd, "badger": Badger, "cond": Cond, "channels": Channels}

// A peer that ignored its context would have less to do than the others.
func TestEveryQueueCanBeCancelled(t *testing.T) {
	for name, open := range queues {
		q := open()
		wait := q.Waiter()
		for range 2 { // a waiter's first context, and a later one
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			if err := wait(ctx, 1); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: got %v", name, err)
			}
			cancel()
		}
		q.Close()
	}
}

// A skewedQueue advances to somewhere other than it was told.
type skewedQueue struct {
	Queue
	skew func(uint64) uint64
}

func (q skewedQueue) Advance(pos uint64) error { return q.Queue.Advance(q.skew(pos)) }

func TestAnEarlyWakeFailsTheRun(t *testing.T) {
	load := Load{Waiters: 8, Step: 2, Duration: time.Minute, Patience: time.Minute}
	_, err := load.Run(t.Context(), skewedQueue{Etcd(), func(pos uint64) uint64 { return pos + 100 }})
	if err == nil || !strings.Contains(err.Error(), "early wake") {
		t.Errorf("got %v", err)
	}
}

func TestALostWakeFailsTheRun(t *testing.T) {
	load := Load{Waiters: 8, Step: 2, Patience: 10 * time.Millisecond}
	_, err := load.Run(t.Context(), skewedQueue{Etcd(), func(uint64) uint64 { return 0 }})
	if !errors.Is(err, errStuck) {
		t.Errorf("got %v", err)
	}
}
