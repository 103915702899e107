//go:build linux

package synccommit

import (
	"context"
	"slices"
	"sync"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
)

// seats gives each stream an account in the ledger.
type seats struct {
	ledger  ledger
	builtIn []builtInSeat

	mu    sync.Mutex
	taken [pgrepl.MaxConnections]bool // the outside standbys' accounts
}

type builtInSeat struct {
	// streaming makes a restarted standby wait until its old connection has
	// left the primary. Otherwise it could count twice towards a quorum.
	streaming sync.Mutex
	replied   chan struct{}
	once      sync.Once
}

// A seat is one stream's claim on an account.
type seat struct {
	*account
	builtIn *builtInSeat // nil for an outside standby
	leave   func()
}

func newSeats(ledger ledger, builtIn int) *seats {
	s := &seats{ledger: ledger, builtIn: make([]builtInSeat, builtIn)}
	for i := range s.builtIn {
		s.builtIn[i].replied = make(chan struct{})
	}
	ledger.opened.Store(uint32(builtIn))
	return s
}

func (s *seats) take(stream *pgrepl.Stream) seat {
	for i := range s.builtIn {
		if b := &s.builtIn[i]; stream.User() == builtInUser && stream.Name() == standbyName(i) {
			b.streaming.Lock()
			return seat{&s.ledger.accounts[i], b, b.streaming.Unlock}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	free := slices.Index(s.taken[:], false) // there is one for each connection
	s.taken[free] = true
	index := len(s.builtIn) + free
	s.ledger.opened.Store(max(s.ledger.opened.Load(), uint32(index)+1))
	return seat{account: &s.ledger.accounts[index], leave: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken[free] = false
	}}
}

// awaitBuiltIn returns once every built-in standby has replied.
func (s *seats) awaitBuiltIn(ctx context.Context) error {
	for i := range s.builtIn {
		select {
		case <-s.builtIn[i].replied:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
