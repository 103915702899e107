//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A contender is one case, which can be run any number of times.
type contender struct {
	name string
	run  func(context.Context) (sample, error)
}

func (c contender) called(name string) contender {
	c.name = name
	return c
}

// takeTurns runs each contender once a round, in reverse order every other round, so that
// a change in the machine's speed touches them all alike. It goes on while more says so.
func takeTurns(ctx context.Context, contenders []contender, more func([]series) bool) ([]series, error) {
	all := make([]series, len(contenders))
	for round := 0; round == 0 || more(all); round++ {
		order := slices.All(contenders)
		if round%2 == 1 {
			order = slices.Backward(contenders)
		}
		for i, c := range order {
			got, err := c.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			all[i] = series{c.name, append(all[i].runs, got)}
		}
	}
	return all, nil
}

// A comparison is the runs of two contenders that took turns with nobody else. The machine's
// speed changes from one second to the next, so a third between them would spoil the pairs.
type comparison struct {
	where        string
	onRate       bool // it was run to settle the rates
	ours, theirs series
}

// lead says how many times better ours did.
func (b comparison) lead(f figure) result.Ratio {
	if f.higherIsBetter {
		return result.Compare(b.ours.values(f), b.theirs.values(f))
	}
	return result.Compare(b.theirs.values(f), b.ours.values(f))
}

// An effort says how narrow a comparison's interval is to be, and how many times -time that may take.
type effort struct {
	within float64
	times  time.Duration
}

var (
	usual   = effort{result.Tolerance, 1}
	careful = effort{result.Tolerance, 3}            // for a headline
	utmost  = effort{math.Sqrt(result.Tolerance), 8} // narrow enough to be level, or not
)

// vague is the reach of an interval that says too little. Its comparison gets a headline's time.
const vague = 1.2

// settled reports whether a comparison that began at some time needs no more pairs.
func (o options) settled(b comparison, f figure, e effort, began time.Time) bool {
	pairs := len(b.ours.runs)
	if o.runs != 0 {
		return pairs >= o.runs
	}
	lead := b.lead(f)
	if !lead.Within(vague) {
		e.times = max(e.times, careful.times)
	}
	return lead.Within(e.within) || pairs >= result.EnoughPairs && time.Since(began) >= e.times*o.time
}
