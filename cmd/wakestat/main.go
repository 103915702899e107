// Wakestat shows who waits, on what, and who holds it, in a segment of the wakeup library.
// It only reads, so it is safe to run on a service in any state.
//
// Usage:
//
//	wakestat [--format table|json] [--watch D] SEGMENT
//	wakestat [--pid PID]
//	wakestat --metrics-addr ADDR SEGMENT
//
// See wakestat --help, and docs/wakestat.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakestat"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/readout"
	"github.com/wakeup/wakeup/internal/segment"
)

// The exit statuses other than success.
const (
	exitUnreadable = 1
	exitUsage      = 2
)

const shortestWatch = 10 * time.Millisecond

// version is set in release builds with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	var o options
	if err := o.command().ExecuteContext(ctx); err != nil {
		complain(err)
		if o.accepted {
			os.Exit(exitUnreadable)
		}
		fmt.Fprintln(os.Stderr, "See 'wakestat --help'.")
		os.Exit(exitUsage)
	}
}

func complain(err error) { fmt.Fprintln(os.Stderr, "wakestat:", readout.Escape(err.Error())) }

type options struct {
	format      string
	watch       time.Duration
	metricsAddr string
	pid         int

	target   *wakestat.Target // nil to list
	accepted bool             // the command line is in order
}

func (o *options) command() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wakestat [flags] [SEGMENT]",
		Long: `Show who waits, on what, and who holds it, in a segment. It only reads.

SEGMENT is a name in /dev/shm, or a path. /proc/PID/fd/N reaches one that has no name.
Without it, list the segments in /dev/shm, and any others that are in use.

Exit status: 0 success; 1 not a readable segment; 2 bad usage.`,
		Version:       command.Version(version),
		Args:          cobra.MaximumNArgs(1),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          o.run,
	}
	cmd.CompletionOptions.DisableDefaultCmd = true // "completion" may be a segment's name
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "table", "table or json")
	flags.Var(command.Seconds(&o.watch, 0), "watch", "report again at this interval, until interrupted")
	flags.StringVar(&o.metricsAddr, "metrics-addr", "", "serve the segment's metrics at this `address`, such as 127.0.0.1:9464")
	flags.IntVar(&o.pid, "pid", 0, "report on the segments that this `process` has attached, anonymous and deleted ones included")
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	given, exporting := cmd.Flags().Changed, cmd.Flags().Changed("metrics-addr")
	switch _, _, badAddr := net.SplitHostPort(o.metricsAddr); {
	case o.format != "table" && o.format != "json":
		return fmt.Errorf("--format %q: use table or json", o.format)
	case given("watch") && o.watch < shortestWatch:
		return fmt.Errorf("--watch %v: use %v or more", o.watch, shortestWatch)
	case exporting && (given("watch") || given("format")):
		return errors.New("--metrics-addr prints no report, so it takes no --watch or --format")
	case given("pid") && o.pid < 1:
		return fmt.Errorf("--pid %d: use a process ID, which is 1 or more", o.pid)
	case given("pid") && (exporting || len(args) != 0):
		return errors.New("--pid finds segments, so it takes no SEGMENT or --metrics-addr; export one by the name that it prints")
	case exporting && len(args) == 0:
		return errors.New("--metrics-addr needs a SEGMENT")
	case exporting && badAddr != nil:
		return fmt.Errorf("--metrics-addr: %w: use HOST:PORT, such as 127.0.0.1:9464", badAddr)
	}
	o.accepted = true
	if len(args) != 0 {
		o.target = &wakestat.Target{Name: args[0]}
	}
	if exporting {
		return o.export(cmd.Context())
	}
	if err := o.report(os.Stdout); err != nil || o.watch == 0 {
		return err
	}
	for ticks := time.Tick(o.watch); ; {
		select {
		case <-cmd.Context().Done():
			return nil
		case now := <-ticks:
			if o.format == "table" {
				fmt.Printf("\n--- %s ---\n", now.Format(time.TimeOnly))
			}
			if err := o.report(os.Stdout); err != nil {
				complain(err) // its service may be restarting
			}
		}
	}
}

func (o *options) report(w io.Writer) error {
	if o.target == nil {
		listing, err := o.list()
		switch {
		case err != nil:
			return err
		case o.format == "json":
			return wakestat.WriteJSON(w, listing)
		}
		return listing.WriteTable(w)
	}
	file, err := o.target.File()
	if err != nil {
		return err
	}
	report, err := inspect.ReadFile(file)
	switch {
	case err != nil:
		return err
	case o.format == "json":
		return wakestat.WriteJSON(w, report)
	}
	return wakestat.WriteTable(w, report)
}

func (o *options) list() (*wakestat.Listing, error) {
	if o.pid != 0 {
		return wakestat.ListProcess(o.pid)
	}
	return wakestat.List("/dev/shm", segment.AllDescriptors())
}

func (o *options) export(ctx context.Context) error {
	// A typo must not pass for a service that is down.
	if err := o.report(io.Discard); err != nil && !errors.Is(err, segment.ErrNameLost) {
		return err
	}
	listener, err := net.Listen("tcp", o.metricsAddr)
	if err != nil {
		o.accepted = false
		return fmt.Errorf("--metrics-addr: %w", err)
	}
	fmt.Fprintf(os.Stderr, "wakestat: serving http://%s/metrics\n", listener.Addr())
	server := &http.Server{Handler: wakestat.Exporter(o.target), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
