// Soak runs every primitive at once under cancellations, signals, stops and
// kills, until it has reached all of -wakes, -kills and -for.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/soak"
)

func main() {
	soak.Register(nil)
	child.Main()
	var plan soak.Plan
	flag.Uint64Var(&plan.Wakes, "wakes", 0, "sleepers to wake, at least")
	flag.Uint64Var(&plan.Kills, "kills", 0, "workers to kill, at least")
	flag.DurationVar(&plan.Duration, "for", time.Minute, "time to run, at least")
	flag.DurationVar(&plan.Settle, "settle", time.Second, "time that survivors may take to settle after a kill")
	flag.Uint64Var(&plan.Seed, "seed", 1, "seed for the choice of victims and moments")
	flag.Parse()
	if err := soak.Run(plan, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}
