//go:build linux

// Tickets hands out the numbers 1, 2, 3 and so on, to any number of processes. However
// often its servers are stopped or killed, no number is given twice and none is skipped.
//
//	tickets serve tickets-live tickets.book &
//	tickets serve tickets-live tickets.book &   # a standby
//	seq 100000 | tickets take tickets-live
//	tickets drain tickets-live
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/wakeup/wakeup/examples/internal/lines"
	"github.com/wakeup/wakeup/pipeline"
)

const callers = 64

func main() {
	log.SetFlags(0)
	err := errors.New("usage: tickets serve SEGMENT BOOK | take SEGMENT | drain SEGMENT")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = run(args[1], func(p *pipeline.Pipeline) error { return serve(p, args[2]) })
	case len(args) == 2 && args[0] == "take":
		err = run(args[1], take)
	case len(args) == 2 && args[0] == "drain":
		err = run(args[1], drain)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

// printTickets takes one for each line of the input. After a failure it lets the calls under way print theirs.
func printTickets(take func() ([]byte, error)) error {
	ctx, fail := context.WithCancelCause(context.Background())
	err := lines.Serve(untilDone{ctx}, callers, func(line string) {
		if ticket, err := take(); err != nil {
			fail(err)
		} else {
			fmt.Println(binary.BigEndian.Uint64(ticket), line)
		}
	})
	fail(err)
	return context.Cause(ctx)
}

// untilDone is the standard input, but ends with a context.
type untilDone struct{ ctx context.Context }

func (r untilDone) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return os.Stdin.Read(p)
}
