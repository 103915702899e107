package waitq

// A sleep and its wake cost each side several microseconds, and an answer from a running
// peer often takes less than one. So a waiter may poll for a moment before it sleeps.
//
// A poll fails if the peer is slow, or needs this very processor. After each failure the waiter
// sleeps at once for twice as many waits as after the last, and a success halves that. So where
// polling does not pay, it costs each Until at most pollFor / (maxBackoff + 1). A poll never yields,
// since beside a busy program that gives away a whole time slice.
//
// A poll writes nothing that a waker reads. Whoever fails to find what it wants goes on to
// sleep in the usual way, so no wake depends on it.

import (
	"fmt"
	"os"
	"time"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/observe"
)

const (
	// pollFor outlasts the wake of a peer that sleeps, or two that both slept would never poll again.
	pollFor = 20 * time.Microsecond
	// maxBackoff is low enough that a waiter which was unlucky soon gets its turn again.
	maxBackoff = 63

	looksPerReading = 32   // of the clock
	maxReadings     = 1024 // ends a poll under testing/synctest, whose clock stands still
)

var start = time.Now()

// A BusyPoll is one waiter's record of whether polling pays. One goroutine uses it at a
// time. The zero BusyPoll is off.
type BusyPoll struct {
	counters      *observe.WaitCounters
	skip, backoff uint8
}

// NewBusyPoll returns one that is on.
func NewBusyPoll(counters *observe.WaitCounters) BusyPoll { return BusyPoll{counters: counters} }

// Until reports whether done has become true. If not, the caller is to sleep.
func (p *BusyPoll) Until(done func() bool) bool {
	switch {
	case p.counters == nil:
		return false
	case done():
		return true
	case p.skip != 0:
		p.skip--
		return false
	}
	hit := spin(done)
	if p.counters.CountPoll(hit); hit {
		p.backoff /= 2
	} else {
		p.backoff = min(2*p.backoff+1, maxBackoff)
		p.skip = p.backoff
	}
	return hit
}

func spin(done func() bool) bool {
	hook.At("waitq.poll.begun")
	if hook.Kernel() != nil { // the explorer runs one party at a time
		return done()
	}
	var deadline time.Duration
	for range maxReadings {
		for range looksPerReading {
			if relax(); done() {
				return true
			}
		}
		if now := time.Since(start); deadline == 0 { // most polls are over before this
			deadline = now + pollFor
		} else if now >= deadline {
			break
		}
	}
	return false
}

const envBusyPoll = "WAKEUP_BUSY_POLL"

// BusyPollsAllowed reads the environment.
func BusyPollsAllowed() (bool, error) {
	switch setting := os.Getenv(envBusyPoll); setting {
	case "", "on":
		return true, nil
	case "off":
		return false, nil
	default:
		return false, fmt.Errorf("%s=%q: want on or off", envBusyPoll, setting)
	}
}
