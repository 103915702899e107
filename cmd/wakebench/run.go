//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const usualFlush = 110 * time.Microsecond

// A runCommand is a command that runs a workload.
type runCommand struct {
	*cobra.Command
	workload      wakebench.Workload
	opts          wakebench.Options
	output        output
	metricsAddr   string
	metricsLinger time.Duration
	// checks cover what wakebench.NewPlan does not.
	checks []func() error
}

func newRunCommand(workload wakebench.Workload, short, example string) *runCommand {
	c := &runCommand{workload: workload}
	c.opts.PSS = true
	c.Command = &cobra.Command{Use: workload.Traits().Name, Short: short, Example: example, Args: cobra.NoArgs, RunE: c.run}
	c.Flags().SortFlags = false
	c.Flags().Var(command.Names(&c.opts.Modes, nil), "mode",
		"`modes` to run: "+strings.Join(wakebench.ModeNames(), ", ")+" (default all that can run)")
	return c
}

func (c *runCommand) defaultModes(names ...string) {
	c.opts.Modes = names
	flag := c.Flags().Lookup("mode")
	flag.Usage, flag.DefValue = "`modes` to run: "+strings.Join(wakebench.ModeNames(), ", "), flag.Value.String()
}

func (c *runCommand) addClientFlags() {
	o, flags := &c.opts, c.Flags()
	flags.VarP(command.Many(&o.Clients, []int{4096}, command.ParseCount), "clients", "c", "clients in all, each with one operation in flight; a list is a sweep")
	flags.Var(command.Many(&o.Procs, []int{8}, command.ParseCount), "procs", "worker processes, at most one per client; 0 puts everything in one process")
	flags.VarP(command.One(&o.Rate, 0, command.ParseReal), "rate", "R", "open loop: operations started per second, timed from their scheduled start")
}

func (c *runCommand) addThinkFlag() {
	c.Flags().Var(command.Seconds(&c.opts.Think, 0), "think", "each client sleeps for about this long between operations (0: off)")
}

func (c *runCommand) addFlushFlags() {
	o, flags := &c.opts, c.Flags()
	flags.Var(command.Seconds(&o.Flush, usualFlush), "flush", "the leader's sleep per group, standing for a flush; 0 by default with --wal")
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
	c.Flags().Var(command.Names(&c.opts.Vias, routes[:1]), "via", "`routes` by which a commit travels: "+strings.Join(routes, ", "))
}

func (c *runCommand) addVariantFlag(defaults []string, valid ...string) {
	c.Flags().Var(command.Names(&c.opts.Variants, defaults), "variant", "`variants` to run: "+strings.Join(valid, ", "))
	c.checks = append(c.checks, func() error { return wakebench.OneOf("--variant", valid, c.opts.Variants...) })
}

// finish adds the flags that every workload has.
func (c *runCommand) finish() *cobra.Command {
	o, flags := &c.opts, c.Flags()
	flags.Var(command.Many(&o.CPUs, nil, command.ParseCount), "cpus", "confine each run to so many processors, whole cores and one NUMA node first (default all)")
	addLengthFlags(c.Command, &o.Settings, &o.Runs, 5)
	flags.Var(command.Seconds(&o.Settle, 0), "settle", "then go on for up to this long, until every ratio is known to within 5%")
	flags.Var(command.One(&o.ShortSubmits, 0, command.ParseReal), "short-submits", "for soaks: the `probability` that a ring is made to take only part of a batch")
	c.output.addFlags(c.Command, result.Table, "-")
	flags.StringVar(&c.metricsAddr, "metrics-addr", "", "serve /metrics at this `address` during the runs")
	flags.Var(command.Seconds(&c.metricsLinger, 0), "metrics-linger", "keep serving the final figures for this long after the results")
	return c.Command
}

// addLengthFlags adds those that say how much is measured.
func addLengthFlags(cmd *cobra.Command, s *wakebench.Settings, runs *int, usualRuns int) {
	flags := cmd.Flags()
	flags.VarP(command.Seconds(&s.Duration, 800*time.Millisecond), "duration", "T", "measured length of each run; a bare number means seconds")
	flags.VarP(command.One(&s.Transactions, 0, command.ParseTotal), "transactions", "t", "end each run after at least this many operations, in place of --duration")
	flags.Var(command.Seconds(&s.Warmup, 200*time.Millisecond), "warmup", "unmeasured time before each run")
	flags.Var(command.One(runs, usualRuns, command.ParseCount), "runs", "runs of each combination, interleaved")
	flags.Var(command.Seconds(&s.Watchdog, 10*time.Second), "watchdog", "fail a run that makes no progress for this long")
	cmd.MarkFlagsMutuallyExclusive("duration", "transactions")
}

func (c *runCommand) plan() (*wakebench.Plan, error) {
	errs := []error{wakebench.InRange("--metrics-linger", 0, time.Hour, c.metricsLinger)}
	if c.metricsLinger > 0 && c.metricsAddr == "" {
		errs = append(errs, errors.New("--metrics-linger needs --metrics-addr"))
	}
	for _, check := range c.checks {
		errs = append(errs, check())
	}
	if err := errors.Join(append(errs, c.output.resolve(result.Table))...); err != nil {
		return nil, err
	}
	return wakebench.NewPlan(c.workload, c.opts)
}

func (c *runCommand) run(cmd *cobra.Command, _ []string) error {
	plan, err := c.plan()
	if err != nil {
		return err
	}
	rec := newRecord()
	out := wakebench.Outputs{Results: rec.file, Progress: cmd.ErrOrStderr()}
	if c.metricsAddr != "" {
		if out.Metrics, err = wakebench.ServeMetrics(c.metricsAddr); err != nil {
			return fmt.Errorf("--metrics-addr: %w", err)
		}
		defer out.Metrics.Close()
		fmt.Fprintln(out.Progress, "Serving", out.Metrics.URL())
	}

	err = rec.finish(cmd, plan.Run(cmd.Context(), out), c.output)
	if err == nil {
		linger, cancel := context.WithTimeout(cmd.Context(), c.metricsLinger)
		defer cancel()
		<-linger.Done()
	}
	return failed(err)
}
