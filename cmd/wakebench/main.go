//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/doctor"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/groupclear"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/replay"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/synccommit"
)

// The exit statuses other than success.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

const timeToSave = 3 * time.Second

// version is set in release builds with -ldflags "-X main.version=...".
var version string

// workloads are those that a child process may be asked to join.
var workloads = []wakebench.Workload{
	commit.Workload{},
	groupclear.Workload{},
	synccommit.Workload{},
	replay.Workload{},
}

func main() {
	wakebench.RunIfChild(workloads...)
	doctor.RunIfTrial()

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A later signal kills. One that follows at once does not: timeout(1) and a
	// hang-up each send two, and the results have yet to be written.
	context.AfterFunc(ctx, func() { time.AfterFunc(timeToSave, stop) })
	cmd, err := rootCommand().ExecuteContextC(ctx)
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "wakebench: interrupted")
		os.Exit(exitInterrupted)
	case errors.As(err, new(failure)), errors.Is(err, wakebench.ErrNoRing):
		complain(err)
		os.Exit(exitFailed)
	default:
		complain(err)
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
}

// complain prints an error, which may quote a name that would act on a terminal.
func complain(err error) {
	for line := range strings.SplitSeq("wakebench: "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, result.Printable(line))
	}
}

// A failure is an error that is not a mistake in the command line.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}
