//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// staff has the demonstration's processes. The second leader waits to take over from the first.
var staff = []string{"teller", "leader", "standby", "teller", "vacuum", "leader", "sender", "teller"}

const killInterval = 300 * time.Millisecond

func demonstrate(ctx context.Context, dir string, kills uint) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "bank"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	fmt.Printf("Tellers move money among %d accounts, so every snapshot must find %d in all.\n", accounts, accounts*openingBalance)
	fmt.Printf("Each process that is killed is started again.\n\n%-30s %6s %12s %13s\n", "after", "total", "latest ID", "row versions")
	if err := run(ctx, dir, "the start", kills); err != nil {
		return err
	}
	return run(ctx, dir, "killing all; replaying the log", 0)
}

// run starts the bank, audits it after each kill, and then kills all its processes.
func run(ctx context.Context, dir, event string, kills uint) error {
	b, err := open(ctx, dir)
	if err != nil {
		return err
	}
	defer b.Close()
	var supervisors sync.WaitGroup
	defer supervisors.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	victims := make([]chan struct{}, len(staff))
	for i, role := range staff {
		victims[i] = make(chan struct{}, 1)
		supervisors.Go(func() { fail(supervise(ctx, dir, role, victims[i])) })
	}

	s, err := b.newSession(ctx)
	if err == nil {
		err = s.report(ctx, event)
	}
	for i := uint(0); i < kills && err == nil && ctx.Err() == nil; i++ {
		victim := i % uint(len(staff))
		time.Sleep(killInterval / 2)
		victims[victim] <- struct{}{} // it has room, even if its supervisor has just returned
		time.Sleep(killInterval / 2)
		err = s.report(ctx, "killing a "+staff[victim])
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) report(ctx context.Context, event string) error {
	a, err := s.audit(ctx)
	if err == nil {
		_, err = fmt.Printf("%-30s %6d %12d %13d\n", event, a.total, a.latest, s.bank.countVersions())
	}
	return err
}
