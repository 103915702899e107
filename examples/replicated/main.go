// Replicated is synchronous replication that does not stop for its round trips.
// The leader ships each batch of input lines to three standbys, holds it open
// until two have confirmed it, and takes the next batch meanwhile. A line is
// printed, after its position in the log, once it is confirmed.
//
//	seq 100000 | replicated > acknowledged
//
// The standbys are goroutines behind a delay, and store nothing.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/wakeup/wakeup/examples/internal/lines"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/syncrep"
)

const callers = 256

var roundTrips = map[string]time.Duration{"near": time.Millisecond, "far": 5 * time.Millisecond, "overseas": 20 * time.Millisecond}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 {
		log.Fatal("usage: replicated < LINES")
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	primary, err := syncrep.NewPrimary(syncrep.Config{Method: syncrep.Any, Count: 2, Names: []string{"*"}})
	if err != nil {
		return err
	}
	var links []link
	for name, roundTrip := range roundTrips {
		standby, err := primary.Connect(ctx, name)
		if err != nil {
			return err
		}
		links = append(links, simulate(ctx, standby, roundTrip))
	}
	ship := func(end syncrep.Position) {
		for _, link := range links {
			link.send(end)
		}
	}

	commits := pipeline.New(pipeline.Config{})
	go func() {
		log.Fatal(commits.Lead(ctx, func(leader *pipeline.Leader) error { return lead(ctx, leader, primary, ship) }))
	}()

	client, err := commits.Connect(pipeline.ClientConfig{})
	if err != nil {
		return err
	}
	defer client.Close()
	return lines.Serve(os.Stdin, callers, func(line string) {
		reply, err := client.Call(ctx, []byte(line), nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(binary.BigEndian.Uint64(reply), line)
	})
}
