//go:build linux

package main

import (
	"cmp"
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

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// A section is one block of the page, and the runs that fill it.
type section struct {
	name    string
	anchor  string // of the heading that gives its method
	measure func(*sheet)
}

var sections = []section{
	{"self", "method", measureSelf},
	{"release", "against-the-last-release", measureRelease},
	{"lone", "a-lone-caller", measureLoneCaller},
	{"polling", "a-lone-caller", measurePolling},
	{"commit", "commits", measureCommit},
	{"clients", "batching-alone", measureClients},
	{"backend", "batching-alone", measureBackend},
	{"skipping", "batching-alone", measureSkipping},
	{"fdatasync", "commits", measureFdatasync},
	{"rate", "latency", measureRate},
	{"one-client", "latency", measureOneClient},
	{"routes", "routes", measureRoutes},
	{"payloads", "real-requests", measurePayloads},
	{"processes", "a-process-for-each-waiter", measureProcesses},
	{"scale", "scale", measureScale},
	{"group", "a-group-in-one-process", measureGroup},
	{"groupclear", "group-clear", measureGroupClear},
	{"syncrep", "synchronous-replication", measureSyncRep},
	{"replay", "synchronous-replication", measureReplay},
	{"queue", "positions-in-one-process", measureQueue},
	{"watermark", "positions-in-one-process", measureWatermark},
	{"locks", "locks-and-permits", measureLocks},
	{"lockwait", "locks-and-permits", measureLockWait},
	{"weighted", "locks-and-permits", measureWeighted},
	{"uncontended", "locks-and-permits", measureUncontended},
	{"deaths", "recovery-from-a-death", measureDeaths},
	{"succession", "a-change-of-leader", measureSuccession},
	{"metrics", "overheads", measureMetrics},
	{"idle", "overheads", measureIdle},
	{"allocations", "overheads", measureAllocations},
}

// The exit statuses are wakebench's.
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
	time          time.Duration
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
	flags.IntVar(&o.runs, "runs", 0, "exactly this many runs of each case (default as many as settle it)")
	flags.DurationVar(&o.time, "time", 8*time.Second, "how long a comparison may go on; headlines and vague ones get 3 times that and close ones 8")
	flags.StringVar(&o.page, "page", "../docs/performance.md", "the `file` to rewrite; charts go beside it")
	flags.StringVar(&o.walDir, "wal", ".", "a `directory` on the disk to fdatasync")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.quick {
		o.stdout, o.runs = true, cmp.Or(o.runs, 1)
	}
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
	if err := errors.Join(wakebench.InRange("-runs", 0, 1000, o.runs), wakebench.InRange("-time", 0, time.Hour, o.time)); err != nil {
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
		began, out := time.Now(), &sheet{lab: l, ctx: ctx}
		s.measure(out)
		err := out.err
		if ctx.Err() != nil {
			fmt.Fprintln(stderr, "interrupted")
			return exitInterrupted
		}
		if err == nil && !o.stdout {
			err = updatePage(o.page, s, out)
		}
		if err != nil {
			fmt.Fprintln(stderr, "failed:", err)
			status = exitFailed
			continue
		}
		fmt.Fprintf(stderr, "%4.0fs\n", time.Since(began).Seconds())
		if o.stdout {
			fmt.Fprintf(stdout, "## %s\n\n%s%s", s.name, out.headlinesAlone(), out.markdown())
		}
	}
	return status
}
