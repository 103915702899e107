//go:build linux

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

type surveyOptions struct {
	wakebench.Survey
	page   string
	dryRun bool
}

func surveyCommand() *cobra.Command {
	var o surveyOptions
	o.PSS = true
	cmd := &cobra.Command{
		Use:   "survey",
		Short: "Measure this whole machine, and write a report that can be published",
		Long: `Survey runs the commit workload in every mode, and sweeps processors, clients and
processes around a central case that is sized to this machine. It writes an HTML
page, and beside it the results as JSON. Ctrl-C keeps what has been measured.`,
		Example: "  wakebench survey\n  wakebench survey --dry-run\n  wakebench survey --out epyc.html --runs 10",
		Args:    cobra.NoArgs,
		RunE:    o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.page, "out", "survey.html", "the page's `file`; the results go beside it, as .json")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the cases and the estimated time, and run nothing")
	flags.VarP(command.One(&o.Clients, 0, command.ParseCount), "clients", "c", "clients in the central case (default 64 for each CPU, and at least 4096)")
	flags.Var(command.One(&o.Procs, 0, command.ParseCount), "procs", "worker processes in the central case (default one for each CPU, and at least 8)")
	flags.Var(command.Seconds(&o.Flush, usualFlush), "flush", "the leader's sleep per group, standing for a flush")
	addLengthFlags(cmd, &o.Settings, &o.Runs, result.EnoughPairs)
	return cmd
}

func (o *surveyOptions) run(cmd *cobra.Command, _ []string) error {
	ext := filepath.Ext(o.page)
	if !strings.EqualFold(ext, ".html") {
		return fmt.Errorf("--out %q must end in .html: the results go beside it, as .json", o.page)
	}
	data, page := output{strings.TrimSuffix(o.page, ext) + ".json", result.JSON}, output{o.page, report.HTML}
	plan, err := o.Plan(commit.Workload{})
	if err != nil {
		return err
	}
	if o.dryRun {
		_, err := fmt.Fprint(cmd.OutOrStdout(), plan.Describe(), strings.Join(append(plan.Notes(), ""), "\n"))
		return failed(err)
	}
	if err := errors.Join(checkOut(page.path), checkOut(data.path)); err != nil {
		return err
	}
	cmd.PrintErr(plan.Describe())

	rec := newRecord()
	err = plan.Run(cmd.Context(), wakebench.Outputs{
		Results: rec.file, Progress: cmd.ErrOrStderr(), Log: true, AfterRound: func() { rec.checkpoint(data.path) },
	})
	return failed(rec.finish(cmd, err, data, page))
}
