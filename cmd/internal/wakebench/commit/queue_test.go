//go:build linux

package commit

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func newQueue(clients int) queue { return queueIn(make([]atomic.Uint64, queueWords(clients))) }

func TestQueueKeepsArrivalOrderWhateverTheHint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clients := rapid.SampledFrom([]int{1, 16, 17, 32}).Draw(t, "clients")
		q := newQueue(clients)
		var taken uint64
		for range 20 {
			want := make([]uint32, rapid.IntRange(0, clients).Draw(t, "group"))
			for i := range want {
				want[i] = rapid.Uint32Range(0, clientMask).Draw(t, "client")
				q.push(want[i])
				// A producer that was preempted stores its hint late.
				q.hint.Store(rapid.Uint64Range(0, q.hint.Load()).Draw(t, "hint"))
			}
			var got []uint32
			if taken, got = q.take(taken, nil); !slices.Equal(got, want) {
				t.Fatalf("took %v, want %v", got, want)
			}
		}
	})
}

func TestFullQueueLosesAndDoublesNothing(t *testing.T) {
	const clients, rounds = 16, 2000
	q := newQueue(clients)
	var producers sync.WaitGroup
	acks := make([]chan struct{}, clients)
	for client := range acks {
		acks[client] = make(chan struct{})
		producers.Go(func() {
			for range rounds {
				q.push(uint32(client))
				<-acks[client]
			}
		})
	}
	var group []uint32
	var counts [clients]int
	for taken := uint64(0); taken < clients*rounds; runtime.Gosched() {
		taken, group = q.take(taken, group[:0])
		for _, client := range group {
			if counts[client]++; counts[client] > rounds {
				t.Fatalf("client %d was taken too often", client)
			}
			acks[client] <- struct{}{}
		}
	}
	producers.Wait()
}

func TestReceiptWraps(t *testing.T) {
	const released = 1<<48 - 5
	r := receipt(1<<countBits - 1).next(released)
	if got := r.flushed(); got != 0 {
		t.Errorf("flushed = %d, want 0", got)
	}
	if got := r.sinceRelease(released + 12); got != 12 {
		t.Errorf("sinceRelease = %d, want 12", got)
	}
	if err := r.mismatch(1<<countBits + 1); !strings.Contains(err.Error(), "early") {
		t.Errorf("one ahead of the receipt: %v", err)
	}
	if err := r.mismatch(1<<countBits - 1); !strings.Contains(err.Error(), "more than once") {
		t.Errorf("one behind the receipt: %v", err)
	}
}
