package syncrep_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/syncrep"
)

// A reader waits until the state machine has applied the entry it needs.
func ExampleQueue() {
	applied := syncrep.NewQueue()
	go func() {
		for index := syncrep.Position(1); index <= 3; index++ {
			if err := applied.Advance(index); err != nil {
				log.Fatal(err)
			}
		}
		applied.CloseWithError(errors.New("stepped down"))
	}()

	fmt.Println(applied.Wait(context.Background(), 3))
	fmt.Println(applied.Wait(context.Background(), 4))
	// Output:
	// <nil>
	// wakeup: closed: stepped down
}

// A leader that is deposed fails its proposals, and the queue serves the next term.
func ExampleQueue_Fail() {
	ctx, applied := context.Background(), syncrep.NewQueue()
	proposal, _ := applied.Enqueue(ctx, 1) // if it fails, Wait says so

	errDeposed := errors.New("no longer the leader")
	if err := errors.Join(applied.Fail(ctx, errDeposed), applied.Advance(1)); err != nil {
		log.Fatal(err)
	}

	err := proposal.Wait(ctx)
	fmt.Println(err, errors.Is(err, errDeposed), errors.Is(err, syncrep.ErrClosed))
	fmt.Println(applied.Wait(ctx, 1))
	// Output:
	// syncrep: wait failed: no longer the leader true false
	// <nil>
}

// The log is cut back to entry 3. Its new entry 8 is not the one that was awaited.
func ExampleQueue_Reset() {
	ctx, stored := context.Background(), syncrep.NewQueue()
	if err := stored.Advance(7); err != nil {
		log.Fatal(err)
	}
	entry, _ := stored.Enqueue(ctx, 8)

	if err := stored.Reset(ctx, 3, errors.New("truncated")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(stored.Position())
	if err := stored.Advance(8); err != nil {
		log.Fatal(err)
	}
	fmt.Println(entry.Wait(ctx))
	// Output:
	// 3
	// syncrep: wait failed: truncated
}

// Commits finish in any order, and a reader waits for all up to its timestamp.
func ExampleWatermark() {
	ctx, commits := context.Background(), syncrep.NewWatermark()
	for timestamp := syncrep.Position(1); timestamp <= 3; timestamp++ {
		if err := commits.Begin(ctx, timestamp); err != nil {
			log.Fatal(err)
		}
	}
	for _, timestamp := range []syncrep.Position{3, 1, 2} {
		if err := commits.Done(timestamp); err != nil {
			log.Fatal(err)
		}
		fmt.Println("done", timestamp, "mark", commits.Position())
	}
	fmt.Println(commits.Wait(ctx, 3))
	// Output:
	// done 3 mark 0
	// done 1 mark 1
	// done 2 mark 3
	// <nil>
}

func ExamplePrimary() {
	ctx := context.Background()
	config, err := syncrep.ParseStandbyNames("ANY 2 (east, west, south)")
	if err != nil {
		log.Fatal(err)
	}
	primary, err := syncrep.NewPrimary(config)
	if err != nil {
		log.Fatal(err)
	}

	// Each connection's sender passes on what its standby says.
	for name, flushed := range map[string]syncrep.Position{"east": 300, "west": 200, "south": 100} {
		standby, err := primary.Connect(ctx, name)
		if err != nil {
			log.Fatal(err)
		}
		defer standby.Close()
		standby.CaughtUp()
		if err := standby.Report(ctx, syncrep.Reply{Write: flushed, Flush: flushed}); err != nil {
			log.Fatal(err)
		}
	}

	fmt.Println(primary.Wait(ctx, syncrep.Flush, 200))
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	fmt.Println(primary.Wait(impatient, syncrep.Flush, 300))
	// Output:
	// <nil>
	// syncrep: committed locally, not confirmed: context canceled
}
