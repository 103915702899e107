package sema_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/wakeup/wakeup/sema"
)

func ExampleSemaphore() {
	var jobs sema.Semaphore
	if err := jobs.PostN(2); err != nil {
		log.Fatal(err)
	}
	fmt.Println(jobs.Wait(context.Background()), jobs.TryWait(), jobs.TryWait())
	// Output: <nil> true false
}

// A leader releases its followers with one flush.
func ExampleBatch() {
	set, err := sema.NewSet(sema.SetConfig{Slots: 3})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	var followers sync.WaitGroup
	var queue []sema.ID
	for range 3 {
		slot, err := set.Acquire(sema.Auto)
		if err != nil {
			log.Fatal(err)
		}
		queue = append(queue, slot.ID())
		followers.Go(func() {
			if slot.Wait(context.Background()) == nil {
				fmt.Println("released")
			}
		})
	}

	var batch sema.Batch
	for _, id := range queue { // under the lock that guards the queue
		if err := batch.PostSlot(set, id); err != nil {
			log.Fatal(err)
		}
	}
	batch.Flush() // after dropping it
	followers.Wait()
	// Output:
	// released
	// released
	// released
}

func ExampleSlot_Prepare() {
	set, err := sema.NewSet(sema.SetConfig{Slots: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	slot, err := set.Acquire(sema.Auto)
	if err != nil {
		log.Fatal(err)
	}
	ticket, err := slot.Prepare()
	if err != nil {
		log.Fatal(err)
	}
	defer ticket.Cancel()

	if err := set.Post(slot.ID()); err != nil {
		log.Fatal(err)
	}
	select {
	case <-ticket.Ready():
		fmt.Println("token:", ticket.Wait(context.Background()) == nil)
	case <-time.After(time.Minute):
		fmt.Println("gave up")
	}
	// Output: token: true
}

// Permits can stand for a share of something, such as memory.
func ExampleWeighted() {
	ctx := context.Background()
	megabytes := sema.NewWeighted(100) // across processes: sema.OpenWeighted
	if err := megabytes.Acquire(ctx, 70); err != nil {
		log.Fatal(err)
	}
	fmt.Println(megabytes.TryAcquire(40))
	megabytes.Release(70)
	fmt.Println(megabytes.TryAcquire(40))
	// Output:
	// false
	// true
}
