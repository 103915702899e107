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
