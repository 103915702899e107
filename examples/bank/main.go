//go:build linux

// Bank is a small database of accounts, with snapshot isolation, that is spread over several
// processes. Any of them may be killed at any moment.
//
//	go run ./examples/bank
//
// That starts them all, kills one after another, and audits the accounts meanwhile.
// README.md says how to run each by hand, and in which order to read the code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// roles has the processes that share the segment. The standby shares only a socket.
var roles = map[string]func(*bank, context.Context) error{
	"teller": (*bank).serveTransfers,
	"leader": (*bank).lead,
	"sender": (*bank).send,
	"vacuum": (*bank).keepVacuumed,
	"audit":  (*bank).printAudit,
}

const usage = "usage: bank [-dir DIR] [-kills N]\n       bank -dir DIR teller|leader|sender|standby|vacuum|audit"

func main() {
	log.SetFlags(0)
	dir := flag.String("dir", "", "the bank's `directory`; by default a temporary one, which is removed")
	kills := flag.Uint("kills", 10, "how many processes to kill, one at a time")
	flag.Usage = func() { log.Print(usage); flag.PrintDefaults() }
	flag.Parse()

	var err error
	switch role := flag.Arg(0); {
	case flag.NArg() == 0:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		err = demonstrate(ctx, *dir, *kills)
	case flag.NArg() > 1 || *dir == "" || roles[role] == nil && role != "standby":
		err = errors.New(usage)
	default:
		log.SetPrefix(role + ": ")
		err = play(context.Background(), *dir, role)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// play catches no signal. A crash is safe, so it is also the way to stop.
func play(ctx context.Context, dir, role string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chdir(dir); err != nil { // a socket's path must be short
		return err
	}
	if role == "standby" {
		return standBy()
	}
	b, err := open(ctx, ".")
	if err != nil {
		return fmt.Errorf("open %s: %w", dir, err)
	}
	// It exits without Close, which would let others resolve transactions that its goroutines may still be writing.
	return roles[role](b, ctx)
}
