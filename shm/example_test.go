//go:build linux

package shm_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/wakeup/wakeup/shm"
)

func Example() {
	name := fmt.Sprint("wakeup-example-", os.Getpid())
	writer, err := shm.Create(name, shm.Config{Size: 4096})
	if err != nil {
		log.Fatal(err)
	}
	defer writer.Close()
	greeting, err := writer.Region("greeting", 5)
	if err != nil {
		log.Fatal(err)
	}
	copy(greeting, "hello")

	// Usually in another process.
	reader, err := shm.Open(name)
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	seen, err := reader.Region("greeting", 5)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s from one of %d\n", seen, len(reader.Peers()))

	if err := writer.Remove(); err != nil {
		log.Fatal(err)
	}
	// Output: hello from one of 2
}

func ExampleStart() {
	name := fmt.Sprint("wakeup-example-start-", os.Getpid())
	defer func() { _ = shm.Remove(name) }()
	type counters struct{ NextID atomic.Uint64 }
	cfg := shm.Config{Size: shm.SizeOf[counters](1), Fresh: true}

	start := func(lastInLog uint64) *shm.Segment {
		var shared *counters
		seg, err := shm.Start(context.Background(), name, cfg, func(seg *shm.Segment) (err error) {
			if shared, err = shm.Value[counters](seg, "counters"); err == nil && seg.Created() {
				shared.NextID.Store(lastInLog) // nobody can attach until this returns
			}
			return err
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(seg.Created(), shared.NextID.Add(1))
		return seg
	}
	first, second := start(100), start(100) // usually two processes
	first.Close()
	second.Close()
	start(50).Close() // the whole service has restarted, on an older log
	// Output:
	// true 101
	// false 102
	// true 51
}
