//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A runCommand is a command that runs a workload.
type runCommand struct {
	*cobra.Command
	workload      wakebench.Workload
	opts          wakebench.Options
	format, out   string
	metricsAddr   string
	metricsLinger time.Duration
	// checks cover what wakebench.NewPlan does not.
	checks []func() error
}

func newRunCommand(workload wakebench.Workload, short, example string) *runCommand {
	c := &runCommand{workload: workload}
	c.Command = &cobra.Command{Use: workload.Traits().Name, Short: short, Example: example, Args: cobra.NoArgs, RunE: c.run}
	c.Flags().SortFlags = false
	c.Flags().StringSliceVar(&c.opts.Modes, "mode", nil,
		"`modes` to run: "+strings.Join(wakebench.ModeNames(), ", ")+" (default the first four)")
	return c
}

func (c *runCommand) defaultModes(names ...string) {
	c.opts.Modes = names
	flag := c.Flags().Lookup("mode")
	flag.Usage, flag.DefValue = "`modes` to run: "+strings.Join(wakebench.ModeNames(), ", "), flag.Value.String()
}

func (c *runCommand) addClientFlags() {
	o, flags := &c.opts, c.Flags()
	flags.IntSliceVarP(&o.Clients, "clients", "c", []int{4096}, "clients in all, each with one operation in flight; a list is a sweep")
	flags.IntSliceVar(&o.Procs, "procs", []int{8}, "worker processes, at most one per client; 0 puts everything in one process")
	flags.Float64VarP(&o.Rate, "rate", "R", 0, "open loop: operations started per second, timed from their scheduled start")
}

func (c *runCommand) addThinkFlag() {
	c.Flags().Var(command.Seconds(&c.opts.Think, 0), "think", "each client sleeps for about this long between operations (0: off)")
}

func (c *runCommand) addFlushFlags() {
	o, flags := &c.opts, c.Flags()
	flags.Var(command.Seconds(&o.Flush, 110*time.Microsecond), "flush", "the leader's sleep per group, standing for a flush; 0 by default with --wal")
	flags.StringVar(&o.WAL, "wal", "", "really append to a log in this `directory`, and fdatasync it")
	c.checks = append(c.checks, func() error {
		if o.WAL == "" {
			return nil
		}
		if !flags.Changed("flush") {
			o.Flush = 0
		}
		return checkWAL(o.WAL)
	})
}

func (c *runCommand) addViaFlag() {
	routes := c.workload.Traits().Routes
	c.Flags().StringSliceVar(&c.opts.Vias, "via", routes[:1], "`routes` by which a commit travels: "+strings.Join(routes, ", "))
	c.checks = append(c.checks, func() error { return checkNames("--via", routes, c.opts.Vias) })
}

func (c *runCommand) addVariantFlag(defaults []string, valid ...string) {
	c.Flags().StringSliceVar(&c.opts.Variants, "variant", defaults, "`variants` to run: "+strings.Join(valid, ", "))
	c.checks = append(c.checks, func() error { return checkNames("--variant", valid, c.opts.Variants) })
}

// finish adds the flags that every workload has.
func (c *runCommand) finish() *cobra.Command {
	o, flags := &c.opts, c.Flags()
	flags.VarP(command.Seconds(&o.Duration, 800*time.Millisecond), "duration", "T", "measured length of each run; a bare number means seconds")
	flags.Uint64VarP(&o.Transactions, "transactions", "t", 0, "end each run after at least this many operations, in place of --duration")
	flags.Var(command.Seconds(&o.Warmup, 200*time.Millisecond), "warmup", "unmeasured time before each run")
	flags.IntVar(&o.Runs, "runs", 5, "runs of each combination, interleaved")
	flags.Var(command.Seconds(&o.Settle, 0), "settle", "then go on for up to this long, until every ratio is known to within 5%")
	flags.Var(command.Seconds(&o.Watchdog, 10*time.Second), "watchdog", "fail a run that makes no progress for this long")
	flags.Float64Var(&o.ShortSubmits, "short-submits", 0, "for soaks: the `probability` that a ring is made to take only part of a batch")
	flags.StringVar(&c.format, "format", string(result.Table), "table, json or benchstat")
	flags.StringVar(&c.out, "out", "", "write the results to this `file` instead of standard output")
	flags.StringVar(&c.metricsAddr, "metrics-addr", "", "serve /metrics at this `address` during the runs")
	flags.Var(command.Seconds(&c.metricsLinger, 0), "metrics-linger", "keep serving the final figures for this long after the results")
	c.MarkFlagsMutuallyExclusive("duration", "transactions")
	return c.Command
}

func (c *runCommand) plan() (*wakebench.Plan, result.Format, error) {
	format, err := result.ParseFormat(c.format)
	errs := []error{err, wakebench.InRange("--metrics-linger", 0, time.Hour, c.metricsLinger)}
	if c.Flags().Changed("mode") {
		errs = append(errs, checkNames("--mode", wakebench.ModeNames(), c.opts.Modes))
	}
	if c.metricsLinger > 0 && c.metricsAddr == "" {
		errs = append(errs, errors.New("--metrics-linger needs --metrics-addr"))
	}
	for _, check := range c.checks {
		errs = append(errs, check())
	}
	if err := errors.Join(append(errs, checkOut(c.out))...); err != nil {
		return nil, "", err
	}
	plan, err := wakebench.NewPlan(c.workload, c.opts)
	return plan, format, err
}

func (c *runCommand) run(cmd *cobra.Command, _ []string) error {
	plan, format, err := c.plan()
	if err != nil {
		return err
	}
	out := wakebench.Outputs{Results: result.NewFile(command.Version(version)), Progress: cmd.ErrOrStderr()}
	if c.metricsAddr != "" {
		if out.Metrics, err = wakebench.ServeMetrics(c.metricsAddr); err != nil {
			return fmt.Errorf("--metrics-addr: %w", err)
		}
		defer out.Metrics.Close()
		fmt.Fprintln(out.Progress, "Serving", out.Metrics.URL())
	}

	err = plan.Run(cmd.Context(), out)
	if len(out.Results.Results) > 0 {
		saveErr := c.save(out.Results, format)
		if saveErr != nil && errors.Is(err, context.Canceled) {
			cmd.PrintErrln("wakebench:", saveErr) // main will say only that it was interrupted
		}
		err = errors.Join(err, saveErr)
	}
	if err == nil {
		linger, cancel := context.WithTimeout(cmd.Context(), c.metricsLinger)
		defer cancel()
		<-linger.Done()
	}
	return failed(err)
}

func (c *runCommand) save(results *result.File, format result.Format) error {
	var text bytes.Buffer
	if err := results.Write(&text, format); err != nil {
		return err
	}
	return outfile.Save(c.out, text.Bytes())
}
