package cond_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/wakeup/wakeup/cond"
)

// A sender sleeps until there is log to send.
func Example() {
	var flushed atomic.Uint64
	senders := cond.New()
	go func() {
		flushed.Store(4096)
		senders.Broadcast()
	}()

	if err := senders.Wait(context.Background(), func() bool { return flushed.Load() > 0 }); err != nil {
		log.Fatal(err)
	}
	fmt.Println("send up to", flushed.Load())
	// Output: send up to 4096
}

// A sender waits for more log and for its standby at once.
func ExampleRegistry_Prepare() {
	var flushed atomic.Uint64
	senders := cond.New()
	replies := make(chan string, 1)
	replies <- "keepalive"

	ticket, err := senders.Prepare()
	if err != nil {
		log.Fatal(err)
	}
	defer ticket.Cancel()
	if flushed.Load() > 0 { // a flush before Prepare has woken nobody
		return
	}
	select {
	case <-ticket.Ready():
		fmt.Println("more log:", ticket.Wait(context.Background()))
	case reply := <-replies:
		fmt.Println("reply:", reply)
	}
	// Output: reply: keepalive
}
