package main

import (
	"context"
	"log"
	"time"

	"github.com/wakeup/wakeup/syncrep"
)

// A link stands for the network to a standby. It has many messages under way at once.
type link chan<- message

type message struct {
	end  syncrep.Position
	sent time.Time
}

func (l link) send(end syncrep.Position) { l <- message{end, time.Now()} }

// simulate plays a standby that confirms each message a round trip after it was sent.
func simulate(ctx context.Context, standby *syncrep.Standby, roundTrip time.Duration) link {
	messages := make(chan message, 1024) // room for the slowest to lag without holding up the leader
	go func() {
		defer standby.Close()
		standby.CaughtUp()
		for m := range messages {
			time.Sleep(roundTrip - time.Since(m.sent))
			if err := standby.Report(ctx, syncrep.Reply{Write: m.end, Flush: m.end}); err != nil {
				log.Fatal(err)
			}
		}
	}()
	return messages
}
