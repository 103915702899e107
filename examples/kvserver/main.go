//go:build linux

// Kvserver is a key-value store over HTTP. Pre-forked workers share a listener,
// and send every request down one pipeline to the writer, which owns a bbolt
// file. Whatever arrives during one transaction shares the next.
//
//	kvserver -db kv.db &
//	curl -X PUT -d world 127.0.0.1:8470/kv/hello
//	curl 127.0.0.1:8470/kv/hello
//
// Kill any of its processes: no acknowledged write is lost, and none is applied
// twice. README.md is the manual.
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
	"time"
)

const maxWorkers = 64

// options are the command line, which the parent passes on to its children.
type options struct {
	addr, db string
	workers  int
	timeout  time.Duration
	raft     raftOptions

	// The parent sets these, and a child finds them in its environment.
	segment    string
	generation int // how many restarts came before
}

// linger is how long a worker that is stopping keeps idle connections open.
func (o options) linger() time.Duration { return o.timeout / 5 }

func main() {
	log.SetFlags(0)
	log.SetPrefix("kvserver: ")
	opts, err := parse(os.Args[1:])
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}

	run, stopSignals := runParent, []os.Signal{syscall.SIGTERM, syscall.SIGINT}
	if roles[ownRole()] != nil {
		log.SetPrefix(string(ownRole()) + ": ")
		// A terminal signals every process, but the parent picks the order.
		signal.Ignore(syscall.SIGINT, syscall.SIGHUP)
		run, stopSignals = runChild, []os.Signal{syscall.SIGTERM}
	}
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, opts); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func parse(args []string) (opts options, err error) {
	flags := flag.NewFlagSet("kvserver", flag.ExitOnError)
	flags.StringVar(&opts.addr, "addr", "127.0.0.1:8470", "listen at this `address`; there is no authentication")
	flags.StringVar(&opts.db, "db", "kv.db", "keep the data in this `file`")
	flags.IntVar(&opts.workers, "workers", 4, "run this many HTTP processes")
	flags.DurationVar(&opts.timeout, "timeout", 5*time.Second, "wait this long for the writer")
	opts.raft.register(flags)
	_ = flags.Parse(args) // it exits on an error
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	case opts.addr == "" || opts.db == "":
		err = errors.New("-addr and -db must not be empty")
	case opts.workers < 1 || opts.workers > maxWorkers:
		err = fmt.Errorf("-workers must be from 1 to %d", maxWorkers)
	case opts.timeout <= 0:
		err = errors.New("-timeout must be positive")
	default:
		err = opts.raft.check()
	}
	return opts, err
}
