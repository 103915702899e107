//go:build linux

package wakebench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// setupPatience is the least time allowed for a step whose length grows
	// with the number of clients or processes.
	setupPatience = time.Minute
	// describePatience bounds the wait for a leader that may itself be stuck.
	describePatience = 2 * time.Second
	checksPerLimit   = 10
	maxListed        = 16
)

// A watchdog notices that a run has stopped making progress. It never wakes or
// retries anything.
//
// It counts its own checks, not elapsed time, so that suspending the whole
// process group does not look like a hang.
type watchdog struct {
	limit  time.Duration
	ticker *time.Ticker
	// progress returns a number that changes while all is well, and whether
	// any change is due.
	progress   func() (mark uint64, due bool)
	waitingFor func() string // may be nil
	mark       uint64
	idleChecks int
}

func (s *supervisor) watch(atLeast time.Duration, progress func() (uint64, bool)) *watchdog {
	limit := max(s.spec.Watchdog+2*(s.spec.Flush+s.spec.Hold+s.spec.LockWait+s.spec.Think), atLeast)
	return &watchdog{limit: limit, ticker: time.NewTicker(limit / checksPerLimit), progress: progress}
}

// patience is a plain time limit.
func (s *supervisor) patience(atLeast time.Duration) *watchdog {
	return s.watch(atLeast, func() (uint64, bool) { return 0, true })
}

// watchOps expects operations to complete, unless an open loop has none going.
func (s *supervisor) watchOps() *watchdog {
	return s.watch(0, func() (uint64, bool) {
		sum := s.board.totals()
		return sum.completed, s.spec.Rate == 0 || sum.started > sum.completed
	})
}

// watchFirstOps expects more and more clients to complete their first.
func (s *supervisor) watchFirstOps() *watchdog {
	return s.watch(0, func() (uint64, bool) { return uint64(s.board.totals().served), true })
}

// watchDrain catches the one lost wake that the other clients' progress hid.
func (s *supervisor) watchDrain() *watchdog {
	return s.watch(0, func() (uint64, bool) { return s.board.totals().completed, true })
}

func (w *watchdog) barks() bool {
	mark, due := w.progress()
	if mark != w.mark || !due {
		w.mark, w.idleChecks = mark, 0
		return false
	}
	w.idleChecks++
	return w.idleChecks >= checksPerLimit
}

// stalled returns an error that holds the state of the stuck run.
func (s *supervisor) stalled(dog *watchdog) error {
	type waiter struct {
		client int
		op     uint64
	}
	var waiters []waiter
	for client := range s.spec.Clients {
		if started, completed := s.board.client(client); started > completed {
			waiters = append(waiters, waiter{client, started})
		}
	}
	lines := []string{fmt.Sprintf("watchdog: no progress for %v; %d of %d clients are waiting",
		dog.limit.Round(time.Millisecond), len(waiters), s.spec.Clients)}
	if dog.waitingFor != nil {
		lines = append(lines, dog.waitingFor())
	}

	// Whoever is furthest behind has been stuck the longest.
	slices.SortStableFunc(waiters, func(a, b waiter) int { return cmp.Compare(a.op, b.op) })
	listed := waiters[:min(len(waiters), maxListed)]
	subjects := []int{NoClient}
	for _, w := range listed {
		subjects = append(subjects, w.client)
	}
	states := s.describe(subjects)
	lines = append(lines, fmt.Sprintf("%s: %s", describeProcesses(s.leader()), states[0]))
	for i, w := range listed {
		lines = append(lines, fmt.Sprintf("client %d in %s, operation %d: %s",
			w.client, describeProcesses(s.hostOf(w.client)), w.op, states[1+i]))
	}
	if more := len(waiters) - len(listed); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// describe returns the leader's account of each client.
func (s *supervisor) describe(clients []int) []string {
	s.procs[0].send(order{Step: stepDescribe, Clients: clients})
	for timeout := time.After(describePatience); ; {
		select {
		case e := <-s.events:
			if e.reply.Step == stepDescribe {
				return e.reply.States
			}
		case <-timeout:
			return slices.Repeat([]string{"no answer from the leader"}, len(clients))
		}
	}
}

func (s *supervisor) hostOf(client int) []*process {
	for host := range s.procs[1:] {
		if _, end := s.spec.ClientRange(host); client < end {
			return s.procs[1+host:][:1]
		}
	}
	return s.leader()
}

// describeProcesses names the first few, and says which of them are stopped.
func describeProcesses(procs []*process) string {
	var names []string
	for _, p := range procs[:min(len(procs), maxListed)] {
		name := p.String()
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
		if strings.HasPrefix(procField(status, "State"), "T") {
			name += " [stopped]"
		}
		names = append(names, name)
	}
	if more := len(procs) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return strings.Join(names, ", ")
}
