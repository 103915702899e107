//go:build linux

package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// A cluster is a bank's processes, each a child of the test.
type cluster struct {
	t            *testing.T
	dir          string
	roles        []string
	processes    []*programtest.Program
	acknowledged []string // what the tellers that are dead had printed
}

func startCluster(t *testing.T, roles ...string) *cluster {
	c := &cluster{t: t, dir: t.TempDir()}
	c.start(roles...)
	return c
}

// startQuiet starts what a commit needs, and no teller or vacuum.
func startQuiet(t *testing.T) *cluster { return startCluster(t, "leader", "sender", "standby") }

func (c *cluster) start(roles ...string) {
	for _, role := range roles {
		c.roles, c.processes = append(c.roles, role), append(c.processes, programtest.Start(c.t, "-dir", c.dir, role))
	}
}

func (c *cluster) process(role string) *programtest.Program {
	return c.processes[slices.Index(c.roles, role)]
}

func (c *cluster) kill(i int) {
	c.t.Helper()
	c.processes[i].Kill()
	c.acknowledged = append(c.acknowledged, c.processes[i].Stdout.Lines()...)
}

func (c *cluster) replace(i int) {
	c.t.Helper()
	c.kill(i)
	c.processes[i] = programtest.Start(c.t, "-dir", c.dir, c.roles[i])
}

// killAll signals every process before it waits for any.
func (c *cluster) killAll() {
	c.t.Helper()
	for _, p := range c.processes {
		_ = p.Signal(syscall.SIGKILL) // kill reports one that had exited
	}
	for i := range c.processes {
		c.kill(i)
	}
	c.roles, c.processes = nil, nil
}

// open attaches the test's own process.
func (c *cluster) open() *bank {
	c.t.Helper()
	b, err := open(patient(c.t), c.dir)
	programtest.Must(c.t, err)
	c.t.Cleanup(func() { b.Close() })
	return b
}

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	c.processes[0].Await(what, done)
}

// patient returns a context whose deadline only tells a hang.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), child.Patience)
	t.Cleanup(cancel)
	return ctx
}

// A transaction is a session whose errors fail the test.
type transaction struct {
	*session
	t *testing.T
}

func begin(t *testing.T, b *bank) transaction {
	t.Helper()
	s, err := b.newSession(patient(t))
	programtest.Must(t, err)
	programtest.Must(t, s.begin(patient(t)))
	return transaction{s, t}
}

func (tx transaction) set(account int, balance int64) {
	tx.t.Helper()
	programtest.Must(tx.t, tx.write(patient(tx.t), account, balance))
}

func (tx transaction) setConflicts(account int, balance int64) {
	tx.t.Helper()
	if err := tx.write(patient(tx.t), account, balance); !errors.Is(err, errConflict) {
		tx.t.Fatalf("the write gave %v, want a conflict", err)
	}
}

// setBlocks starts a write that must wait. The function that it returns checks how that ends.
func (c *cluster) setBlocks(tx transaction, account int, balance int64) (ends func(want error)) {
	c.t.Helper()
	ctx, result := patient(c.t), make(chan error, 1)
	go func() { result <- tx.write(ctx, account, balance) }()
	c.await("the write wait", func() bool { return len(result) != 0 || inspect.Of(tx.bank.array).Waiters == 1 })
	if len(result) != 0 {
		c.t.Fatalf("the write did not wait, and gave %v", <-result)
	}
	return func(want error) {
		c.t.Helper()
		if err := <-result; !errors.Is(err, want) {
			c.t.Fatalf("the write gave %v, want %v", err, want)
		}
	}
}

func (tx transaction) commits() { tx.t.Helper(); programtest.Must(tx.t, tx.commit(patient(tx.t))) }
func (tx transaction) aborts()  { tx.t.Helper(); programtest.Must(tx.t, tx.abort(patient(tx.t))) }

func (tx transaction) reads(account int, want int64) {
	tx.t.Helper()
	if got, _ := tx.read(account); got != want {
		tx.t.Fatalf("account %d has %d, want %d", account, got, want)
	}
}

// where returns the accounts whose balances pass a test.
func (tx transaction) where(test func(balance int64) bool) map[int]int64 {
	found := map[int]int64{}
	for account := range maxAccounts {
		if balance, creator := tx.read(account); creator != 0 && test(balance) {
			found[account] = balance
		}
	}
	return found
}

// expect checks every account that the transaction sees.
func (tx transaction) expect(want map[int]int64) {
	tx.t.Helper()
	if got := tx.where(func(int64) bool { return true }); !maps.Equal(got, want) {
		tx.t.Fatalf("the accounts are %v, want %v", got, want)
	}
}
