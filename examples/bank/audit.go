//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/wakeup/wakeup/procarray"
)

// An audit is what one snapshot sees.
type audit struct {
	balances [maxAccounts]int64
	creators [maxAccounts]procarray.ID
	total    int64
	latest   procarray.ID
}

// audit is one statement of a READ COMMITTED transaction. It gives its snapshot up at
// once, so the transaction can stay open for ever without holding vacuum back.
func (s *session) audit(ctx context.Context) (a audit, err error) {
	if err := s.begin(ctx); err != nil {
		return a, err
	}
	defer s.proc.ReleaseSnapshot()
	for account := range maxAccounts {
		a.balances[account], a.creators[account] = s.read(account)
		a.total += a.balances[account]
		a.latest = max(a.latest, a.creators[account])
	}
	if a.total != accounts*openingBalance {
		return a, fmt.Errorf("the accounts hold %d in all, and should hold %d: %v", a.total, accounts*openingBalance, a.balances)
	}
	return a, nil
}

func (b *bank) printAudit(ctx context.Context) error {
	s, err := b.newSession(ctx)
	if err != nil {
		return err
	}
	a, err := s.audit(ctx)
	if err == nil {
		_, err = fmt.Printf("%d in all, as of transaction %d: %v\n", a.total, a.latest, a.balances[:accounts])
	}
	return err
}
