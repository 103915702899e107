//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const sessionsPerTeller = 4

// serveTransfers moves money at random, and prints each commit once it is acknowledged.
func (b *bank) serveTransfers(ctx context.Context) error {
	failures := make(chan error, sessionsPerTeller)
	for range sessionsPerTeller {
		go func() { failures <- b.transferForEver(ctx) }()
	}
	return <-failures
}

func (b *bank) transferForEver(ctx context.Context) error {
	s, err := b.newSession(ctx)
	for err == nil {
		from := rand.N(accounts)
		to := (from + 1 + rand.N(accounts-1)) % accounts
		switch err = s.transfer(ctx, from, to, 1+rand.Int64N(20)); {
		case err == nil:
			done := s.own
			if err = s.commit(ctx); err == nil {
				_, err = fmt.Println(done)
			}
		case errors.Is(err, errConflict):
			err = s.abort(ctx)
		case errors.Is(err, errRowFull):
			err = s.abort(ctx)
			time.Sleep(vacuumInterval)
		}
	}
	return err
}

// transfer opens a transaction that moves amount, or as much of it as there is.
func (s *session) transfer(ctx context.Context, from, to int, amount int64) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	source, _ := s.read(from)
	target, _ := s.read(to)
	amount = min(amount, source)
	if err := s.write(ctx, from, source-amount); err != nil {
		return err
	}
	return s.write(ctx, to, target+amount)
}
