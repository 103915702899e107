package sema_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/sema"
)

// A connection that finds the set full waits for another to end.
func ExampleSet_AcquireContext() {
	set, err := sema.NewSet(sema.SetConfig{Slots: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	first, err := set.Acquire(sema.Auto)
	if err != nil {
		log.Fatal(err)
	}
	_, err = set.Acquire(sema.Auto)
	fmt.Println("full:", errors.Is(err, sema.ErrNoSlots))

	go func() {
		if err := first.Release(); err != nil {
			log.Fatal(err)
		}
	}()
	second, err := set.AcquireContext(context.Background(), sema.Auto)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("index:", second.ID().Index())
	// Output:
	// full: true
	// index: 0
}

// A hundred callers share four slots, and none is refused.
func ExampleSetConfig_waitForSlots() {
	set, err := sema.NewSet(sema.SetConfig{Slots: 4, WaitForSlots: true})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	written := 0
	commits, err := group.Open(set, "commits", group.Config[int]{Run: func(items []int) error {
		written += len(items)
		return nil
	}})
	if err != nil {
		log.Fatal(err)
	}

	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			if err := commits.Submit(context.Background(), i); err != nil {
				log.Fatal(err)
			}
		})
	}
	callers.Wait()
	fmt.Println(written)
	// Output: 100
}
