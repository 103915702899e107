//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/doctor"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/groupclear"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/replay"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/synccommit"
	"github.com/wakeup/wakeup/syncrep"
)

const routesHelp = `  via             a commit travels through
  call            a pipeline, and its caller sleeps until the reply (the default)
  async           a pipeline, submitted and reaped in bulk; not in thread modes
  group           a group, which one of the callers leads
  slots           the benchmark's own queue, which carries no data (the floor)`

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := commitCommand()
	root.Use = "wakebench"
	root.Long = `Wakebench measures how fast one leader can wake many waiters, across real
processes. With no command it runs the commit workload.

  mode            a waiter sleeps as         and is woken by
  per-waiter      a thread on its own futex  one futex call each (the baseline)
  batched         a thread on its own futex  one io_uring_enter per group
  doorbell-futex  a goroutine                one futex call per process
  doorbell        a goroutine                one io_uring_enter for all processes
  auto            whatever an embedder gets by default
  auto-futex      the same, with plain calls in place of io_uring

` + routesHelp + `

Exit status: 0 success, 1 a run failed, 2 bad usage, 130 interrupted.`
	root.Example = `  wakebench                                  compare the modes at 4,096 clients
  wakebench survey                           measure this whole machine, for a report
  wakebench -c 64,4096 --mode per-waiter,doorbell -T 5
  wakebench --via async -c 65536             keep that many commits in flight
  wakebench --cpus 1,2                       see how it scales with processors
  wakebench --wal /var/tmp                   append to a real log, and sync it
  wakebench groupclear --lock-wait 110us
  wakebench --out run.json && wakebench report run.json --out run.html
  wakebench doctor                           see what this machine supports`
	root.Version = command.Version(version)
	root.SetVersionTemplate("wakebench {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	root.CompletionOptions.DisableDefaultCmd = true
	root.Args = func(_ *cobra.Command, args []string) error {
		return wakebench.OneOf("command", []string{"commit", "groupclear", "syncrep", "replay", "survey", "doctor", "report"}, args...)
	}
	root.AddCommand(commitCommand(), groupClearCommand(), syncRepCommand(), replayCommand(), surveyCommand(), doctorCommand(), reportCommand())
	return root
}

func commitCommand() *cobra.Command {
	c := newRunCommand(commit.Workload{}, "Clients queue commits and wait; a leader flushes and releases each group",
		"  wakebench commit -c 1 --flush 0\n"+
			"  wakebench commit --rate 30000 --mode per-waiter,doorbell\n"+
			"  wakebench commit --via call,async --mode doorbell --payload 64,4096")
	c.Long = c.Short + ".\n\n" + routesHelp
	c.addClientFlags()
	c.addThinkFlag()
	c.addFlushFlags()
	c.addViaFlag()
	o, flags := &c.opts, c.Flags()
	flags.Var(command.One(&o.Reply, 0, command.ParseSize), "reply", "`bytes` in each reply, for call and async")
	flags.Var(command.Many(&o.Payloads, []int{0}, command.ParseSize), "payload", "`bytes` in each request, for call and async; a list is a sweep")
	flags.Var(command.Seconds(&o.Timeout, 0), "timeout", "give every commit this timeout, and fail the run if one passes it (0: none)")
	return c.finish()
}

func groupClearCommand() *cobra.Command {
	c := newRunCommand(groupclear.Workload{}, "Clients take a snapshot, get a transaction ID and commit",
		"  wakebench groupclear -c 1000 --lock-wait 110us\n"+
			"  wakebench groupclear -c 1000,4096 --hold 110us")
	c.addClientFlags()
	c.Flags().Var(command.Seconds(&c.opts.Hold, 0), "hold", "one extra client keeps holding the lock, shared, for this long (0: off)")
	c.Flags().Var(command.Seconds(&c.opts.LockWait, 0), "lock-wait", "every commit joins a group, whose leader waits this long for the lock (0: off)")
	return c.finish()
}

func syncRepCommand() *cobra.Command {
	c := newRunCommand(synccommit.Workload{}, "Clients commit, and wait for standbys to confirm",
		"  wakebench syncrep -c 128,750 --variant base,all\n"+
			"  wakebench syncrep --via group,call,async --mode doorbell\n"+
			"  wakebench syncrep --standbys 3 --standby-names 'ANY 2 (s1, s2, s3)'\n"+
			"  wakebench syncrep --standbys 0 --listen 127.0.0.1:5433 --mode auto --runs 1")
	c.addClientFlags()
	c.addThinkFlag()
	c.addFlushFlags()
	c.addViaFlag()
	c.addVariantFlag([]string{"all"}, "base", "wake-after-unlock", "compute-before-lock", "release-per-drain", "watermark", "all")
	o, flags := &c.opts, c.Flags()
	flags.Var(command.One(&o.Standbys, 1, command.ParseCount), "standbys", "built-in standbys, named s1, s2, ...; with 0, wait for outside ones")
	flags.StringVar(&o.StandbyNames, "standby-names", "*", "who must confirm, as in PostgreSQL's synchronous_standby_names")
	flags.StringVar(&o.Level, "level", "flush", "what a standby must have done: write, flush or apply")
	flags.StringVar(&o.Listen, "listen", "", "loopback `address` that standbys connect to (default any free port)")
	c.checks = append(c.checks, func() error {
		_, err := syncrep.ParseStandbyNames(o.StandbyNames)
		if err != nil {
			err = fmt.Errorf("--standby-names: %w", err)
		}
		return errors.Join(err,
			wakebench.InRange("--standbys", 0, maxStandbys, o.Standbys),
			wakebench.OneOf("--level", []string{"write", "flush", "apply"}, o.Level),
			checkListen(o.Listen))
	})
	return c.finish()
}

const (
	maxStandbys    = 64
	maxSenderSlots = 100_000
)

func replayCommand() *cobra.Command {
	c := newRunCommand(replay.Workload{}, "Replay small records, and wake the WAL senders after each",
		"  wakebench replay --max-senders 10,100,1000,10000 --senders 4")
	c.defaultModes(wakebench.AutoMode)
	variants := []string{"none", "scan", "registry"}
	c.addVariantFlag(variants, variants...)
	o, flags := &c.opts, c.Flags()
	flags.Var(command.Many(&o.MaxSenders, []int{10, 10000}, command.ParseCount), "max-senders", "sender slots; a list is a sweep")
	flags.Var(command.One(&o.Senders, 0, command.ParseCount), "senders", "how many of the slots are in use")
	c.checks = append(c.checks, func() error {
		if err := wakebench.InRange("--max-senders", 1, maxSenderSlots, o.MaxSenders...); err != nil {
			return err
		}
		return wakebench.InRange("--senders", 0, slices.Min(o.MaxSenders), o.Senders)
	})
	return c.finish()
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what this machine supports, what auto picks, and how to change it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return failed(doctor.Write(cmd.OutOrStdout(), command.Version(version)))
		},
	}
}
