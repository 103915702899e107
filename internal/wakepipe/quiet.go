package wakepipe

import (
	"runtime"
	"sync"
	"time"
)

// A Gauge tells whether a process is quiet enough to sleep on a pipe. While all its
// processors have work, the runtime looks at the poller only every 10 ms.
type Gauge struct {
	// CPUTime, if not nil, stands in for the process's clock.
	CPUTime func() time.Duration

	mu           sync.Mutex // the race detector cannot see that sleepers take turns
	quiet        bool
	sleeps, span int // since the last reading, and until the next
	backoff      int // span is this many doublings of FirstSpan, if the process is not quiet
	at           time.Time
	used         time.Duration
}

const (
	// FirstSpan is how many sleeps come before the first on a pipe, and between readings there.
	FirstSpan = 8
	// MaxGoroutines is the most that a quiet process has. One with more can turn busy at any moment.
	MaxGoroutines = 32

	maxBackoff = 8
)

// Quiet comes before each sleep.
func (g *Gauge) Quiet() bool {
	if runtime.NumGoroutine() > MaxGoroutines {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sleeps == g.span {
		g.read()
	}
	g.sleeps++
	return g.quiet
}

// read tests the CPU time in two ways, since a busy process on a crowded machine gets
// little of it, and one that is woken often uses little for each sleep.
func (g *Gauge) read() {
	now, used := time.Now(), processTime()
	if g.CPUTime != nil {
		used = g.CPUTime()
	}
	spent := used - g.used
	quiet := g.sleeps != 0 && spent <= now.Sub(g.at)*3/4 && spent < time.Duration(g.sleeps)*time.Millisecond
	switch g.span = FirstSpan; {
	case !quiet:
		g.span, g.backoff = FirstSpan<<g.backoff, min(g.backoff+2, maxBackoff)
	case g.quiet: // only the pipe can tell: a thread's sleep may have kept the work off its processor
		g.backoff = max(g.backoff-1, 0)
	}
	g.quiet = quiet
	g.sleeps, g.at, g.used = 0, now, used
}
