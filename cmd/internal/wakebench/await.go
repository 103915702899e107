//go:build linux

package wakebench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// await passes events to done until it returns true, or end fires. It fails
// when a child does, when ctx ends, and when dog, which may be nil, barks.
func (s *supervisor) await(ctx context.Context, end <-chan time.Time, dog *watchdog, done func(event) bool) error {
	var checks <-chan time.Time
	if dog != nil {
		checks = dog.ticker.C
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end:
			return nil
		case <-checks:
			if dog.barks() {
				return s.stalled(dog)
			}
		case e := <-s.events:
			if e.err != nil {
				return s.cause(ctx, e)
			}
			if done(e) {
				return nil
			}
		}
	}
}

// cause looks behind a failure, because news of what caused it can arrive later:
// each child has its own socket, a survivor may complain of a dead peer before that is
// reaped, and a signal to the whole group may kill a new child before it cancels ctx.
func (s *supervisor) cause(ctx context.Context, failure event) error {
	failures := []event{failure}
	for grace := time.After(300 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-grace:
			return blame(append(failures, s.killAll()...), s.procs[0])
		case e := <-s.events:
			if e.err != nil {
				failures = append(failures, e)
			}
		}
	}
}

// blame returns the first death, or else the earliest complaint. The leader's follows
// that, since a leader may be missed before it has said why it left.
func blame(failures []event, leader *process) error {
	if at := slices.IndexFunc(failures, event.died); at >= 0 {
		return failures[at].err
	}
	first := slices.MinFunc(failures, func(a, b event) int { return cmp.Compare(a.reply.FailedAt, b.reply.FailedAt) })
	if at := slices.IndexFunc(failures, func(e event) bool { return e.from == leader }); at >= 0 && first.from != leader {
		return errors.Join(first.err, failures[at].err)
	}
	return first.err
}

func never(event) bool { return false }

// pass lets the run go on for d.
func (s *supervisor) pass(ctx context.Context, d time.Duration) error {
	return s.await(ctx, time.After(d), s.watchOps(), never)
}

// until lets the run go on until reached, which it calls at intervals, is true.
func (s *supervisor) until(ctx context.Context, reached func() bool, interval time.Duration, dog *watchdog) error {
	for !reached() {
		if err := s.await(ctx, time.After(interval), dog, never); err != nil {
			return err
		}
	}
	return nil
}

// ask orders a step, and gathers the replies.
func (s *supervisor) ask(ctx context.Context, procs []*process, step step, dog *watchdog) (map[*process]reply, error) {
	for _, p := range procs {
		p.send(order{Step: step})
	}
	return s.gather(ctx, procs, step, dog)
}

func (s *supervisor) gather(ctx context.Context, procs []*process, step step, dog *watchdog) (map[*process]reply, error) {
	replies := make(map[*process]reply, len(procs))
	if dog != nil {
		dog.waitingFor = func() string {
			silent := slices.DeleteFunc(slices.Clone(procs), func(p *process) bool { return replies[p].Step == step })
			return fmt.Sprintf("step %q is unanswered by %s", step, describeProcesses(silent))
		}
	}
	err := s.await(ctx, nil, dog, func(e event) bool {
		if e.reply.Step == step {
			replies[e.from] = e.reply
		}
		return len(replies) == len(procs)
	})
	return replies, err
}
