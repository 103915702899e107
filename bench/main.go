//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/wakebench"
)

// A section is one block of the page, and the runs that fill it.
type section struct {
	name    string
	measure func(context.Context, *lab, *sheet) error
}

var sections = []section{
	{"commit", measureCommit},
	{"clients", measureClients},
	{"routes", measureRoutes},
	{"payloads", measurePayloads},
	{"skipping", measureSkipping},
	{"rate", measureRate},
	{"fdatasync", measureFdatasync},
	{"one-client", measureOneClient},
	{"processes", measureProcesses},
	{"scale", measureScale},
	{"queue", measureQueue},
	{"watermark", measureWatermark},
	{"uncontended", measureUncontended},
	{"allocations", measureAllocations},
	{"backend", measureBackend},
	{"idle", measureIdle},
	{"deaths", measureDeaths},
	{"locks", measureLocks},
	{"weighted", measureWeighted},
	{"groupclear", measureGroupClear},
	{"syncrep", measureSyncRep},
	{"replay", measureReplay},
	{"metrics", measureMetrics},
}

// The exit statuses are wakebench's. A missed target is not a failure.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	runIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func runIfChild() {
	wakebench.RunIfChild(commitWorkload, groupClearWorkload, syncRepWorkload, replayWorkload)
	child.Main()
}

type options struct {
	sections      []section
	page, walDir  string
	stdout, quick bool
	runs          int
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	only := flags.String("only", "", "run only these comma-separated `sections`: "+strings.Join(names, ", "))
	flags.BoolVar(&o.stdout, "stdout", false, "print the tables, and leave the page and charts alone")
	flags.BoolVar(&o.quick, "quick", false, "a smoke run, tiny and brief, whose figures mean nothing; implies -stdout")
	flags.IntVar(&o.runs, "runs", 0, "runs of each case (default each section's own)")
	flags.StringVar(&o.page, "page", "../docs/performance.md", "the `file` to rewrite; charts go beside it")
	flags.StringVar(&o.walDir, "wal", ".", "a `directory` on the disk to fdatasync")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.stdout = o.stdout || o.quick
	chosen := names
	if *only != "" {
		chosen = strings.Split(*only, ",")
	}
	o.sections = slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return !slices.Contains(chosen, s.name) })
	if err = errors.Join(wakebench.OneOf("-only", names, chosen...), o.check(flags.Args())); err != nil {
		fmt.Fprintln(stderr, err)
	}
	return o, err
}

// check finds what would otherwise fail after minutes of measuring.
func (o options) check(extra []string) error {
	if len(extra) > 0 {
		return fmt.Errorf("unexpected argument %q: name sections with -only", extra[0])
	}
	if err := wakebench.InRange("-runs", 0, 1000, o.runs); err != nil {
		return err
	}
	log, err := wakebench.CreateUnnamed(o.walDir)
	if err != nil {
		return fmt.Errorf("-wal: %w", err)
	}
	if err := log.Close(); err != nil || o.stdout {
		return err
	}
	return checkPage(o.page, o.sections)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitUsage
	}
	scratch, err := os.MkdirTemp("", "wakeup-bench-")
	if err != nil {
		fmt.Fprintln(stderr, err)
		return exitFailed
	}
	defer os.RemoveAll(scratch)

	l := &lab{options: o, scratch: scratch}
	for _, s := range o.sections {
		fmt.Fprintf(stderr, "%-12s", s.name)
		began, out := time.Now(), new(sheet)
		err := s.measure(ctx, l, out)
		if ctx.Err() != nil {
			fmt.Fprintln(stderr, "interrupted")
			return exitInterrupted
		}
		if err == nil && !o.stdout {
			err = updatePage(o.page, s.name, out)
		}
		if err != nil {
			fmt.Fprintln(stderr, "failed:", err)
			status = exitFailed
			continue
		}
		fmt.Fprintf(stderr, "%4.0fs  %s\n", time.Since(began).Seconds(), out.score())
		if o.stdout {
			fmt.Fprintf(stdout, "## %s\n\n%s\n", s.name, out.markdown())
		}
	}
	return status
}
